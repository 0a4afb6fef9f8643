//! Drives a headless Chromium through `chromedriver`. Every page that it opens must stay silent and offline.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

pub const BROWSER: &str = "command -v chromedriver";
pub const ENTER: &str = "\u{e007}";
pub const RIGHT: &str = "\u{e014}";
pub const DOWN: &str = "\u{e015}";

const FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
    --disable-component-update --disable-sync --disable-dev-shm-usage --window-size=1400,1000";
const TIMEOUT_SECONDS: u64 = 180;

pub struct Browser {
    driver: Child,
    session: String,
    _profile: TempDir,
}

impl Browser {
    pub fn start() -> Browser {
        let profile = tempfile::tempdir().unwrap();
        let mut driver =
            Command::new("chromedriver").arg("--port=0").stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let port = BufReader::new(driver.stdout.as_mut().unwrap()).lines().find_map(|line| {
            line.unwrap().split_once("successfully on port ")?.1.trim_end_matches('.').parse::<u16>().ok()
        });
        let mut flags: Vec<_> = FLAGS.split_whitespace().map(String::from).collect();
        flags.push(format!("--user-data-dir={}", profile.path().display()));
        // Chromium does not start as root with its sandbox.
        flags.extend((profile.path().metadata().unwrap().uid() == 0).then(|| "--no-sandbox".into()));
        let mut browser =
            Browser { driver, session: format!("http://127.0.0.1:{}/session", port.unwrap()), _profile: profile };
        let wanted = json!({ "goog:chromeOptions": { "args": flags }, "goog:loggingPrefs": { "browser": "ALL", "performance": "ALL" } });
        let session = browser.post("", json!({ "capabilities": { "alwaysMatch": wanted } }));
        browser.session += &format!("/{}", session["sessionId"].as_str().unwrap());
        browser
    }

    #[track_caller]
    fn post(&self, path: &str, body: Value) -> Value {
        let request =
            minreq::post(self.session.clone() + path).with_timeout(TIMEOUT_SECONDS).with_body(body.to_string());
        let response = request.send().unwrap();
        assert_eq!(response.status_code, 200, "{path} {body}: {}", response.as_str().unwrap());
        serde_json::from_slice::<Value>(response.as_bytes()).unwrap()["value"].take()
    }

    pub fn open(&self, page: &Path) {
        self.post("/url", json!({ "url": "about:blank" }));
        self.log("performance");
        self.post("/url", json!({ "url": format!("file://{}", page.display()) }));
    }

    /// The value of an expression, once the page has drawn whatever it had to. `$` finds an element.
    #[track_caller]
    pub fn value(&self, expression: &str) -> Value {
        let script = format!(
            "const $ = (selector) => document.querySelector(selector), frame = () => new Promise(requestAnimationFrame);
             return frame().then(frame).then(frame).then(() => {expression})"
        );
        self.post("/execute/sync", json!({ "script": script, "args": [] }))
    }

    /// What a reader sees of an element.
    #[track_caller]
    pub fn text(&self, selector: &str) -> String {
        self.value(&format!("$({selector:?}).innerText")).as_str().unwrap().into()
    }

    #[track_caller]
    pub fn shows(&self, selector: &str, phrases: &[&str]) {
        let text = self.text(selector);
        phrases.iter().for_each(|phrase| {
            assert!(text.to_lowercase().contains(&phrase.to_lowercase()), "no {phrase:?} in:\n{text}")
        });
    }

    pub fn count(&self, selector: &str) -> u64 {
        self.value(&format!("document.querySelectorAll({selector:?}).length")).as_u64().unwrap()
    }

    #[track_caller]
    fn find(&self, selector: &str) -> String {
        self.value("0");
        let found = self.post("/element", json!({ "using": "css selector", "value": selector }));
        format!("/element/{}", found.as_object().unwrap().values().next().unwrap().as_str().unwrap())
    }

    #[track_caller]
    pub fn click(&self, selector: &str) {
        self.post(&(self.find(selector) + "/click"), json!({}));
    }

    fn act(&self, kind: &str, actions: Vec<Value>) {
        self.value("0");
        self.post("/actions", json!({ "actions": [{ "type": kind, "id": kind, "actions": actions }] }));
    }

    /// Types at whatever has the focus.
    pub fn press(&self, keys: &str) {
        self.act(
            "key",
            keys.chars()
                .flat_map(|key| ["keyDown", "keyUp"].map(|kind| json!({ "type": kind, "value": key })))
                .collect(),
        );
    }

    /// In pixels of the window. From a point to itself, it is a click.
    pub fn drag(&self, from: (i64, i64), to: (i64, i64)) {
        let go = |(x, y)| json!({ "type": "pointerMove", "x": x, "y": y });
        let button = |kind| json!({ "type": kind, "button": 0 });
        self.act("pointer", vec![go(from), button("pointerDown"), go(to), button("pointerUp")]);
    }

    pub fn wheel(&self, (x, y): (i64, i64), amount: i64) {
        self.act("wheel", vec![json!({ "type": "scroll", "x": x, "y": y, "deltaX": 0, "deltaY": amount })]);
    }

    fn log(&self, kind: &str) -> Vec<Value> {
        serde_json::from_value(self.post("/se/log", json!({ "type": kind }))).unwrap()
    }

    /// Opens each tab in turn, and checks that nothing was said to the console or asked of the network since `open`.
    #[track_caller]
    pub fn tour(&self) {
        for tab in 1..=self.count("nav a") {
            self.click(&format!("nav a:nth-child({tab})"));
            assert_eq!(self.count(&format!(".tab:not([hidden]):nth-child({tab}), .tab:not([hidden])")), 1);
            assert_eq!(self.value("document.documentElement.scrollWidth <= innerWidth"), true, "tab {tab} is too wide");
        }
        assert_eq!(self.log("browser"), [] as [Value; 0]);
        let events = self
            .log("performance")
            .into_iter()
            .map(|entry| serde_json::from_str::<Value>(entry["message"].as_str().unwrap()).unwrap());
        let requests =
            events.filter_map(|event| Some(event["message"]["params"]["request"]["url"].as_str()?.to_owned()));
        let requests: Vec<_> = requests.filter(|url| !url.starts_with("data:") && !url.starts_with("chrome")).collect();
        assert!(requests.len() == 1 && requests[0].starts_with("file://"), "{requests:?}");
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        _ = minreq::delete(&self.session).with_timeout(TIMEOUT_SECONDS).send();
        _ = self.driver.kill();
        _ = self.driver.wait();
    }
}
