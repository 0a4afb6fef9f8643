//! Patches a process while its agent holds it: at start-up, and when the loader has mapped a library that nothing has
//! run yet. These patches replace several bytes, so they can go in at no other time.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use contend_abi::{Process, Session, Survey};
use contend_code::Write;

use crate::probes::Probes;
use crate::program::{Image, ImageId, Mapping, memory};
use crate::scene::Scene;
use crate::schedulers::hooks::Hooks;
use crate::sink::Sink;

/// Answers every process that is waiting for the recorder, and lets it go on.
pub fn serve(session: Session<'_>, probes: &mut Probes, hooks: &mut Hooks, scene: &mut Scene) {
    let is_asking = |process: &Process| process.survey.load(Acquire) == Survey::Asked as u32;
    let waiting = scene.program.images.values().filter(|image| image.ended.is_none()).filter_map(|image| {
        let (_, process) = session.process(image.slot?)?;
        Some((image.id, process, process.loads.load(Acquire)))
            .filter(|(.., loads)| *loads != process.loads_probed.load(Relaxed) || is_asking(process))
    });
    let follows_tasks = session.header().follows_tasks.load(Relaxed) != 0;
    for (id, process, loads) in waiting.collect::<Vec<_>>() {
        if crate::host::proc_is_ours() {
            scene.program.read_maps(id, &mut scene.sink);
        }
        if loads == process.loads_probed.load(Relaxed) {
            let survey =
                if hooks.has_scheduler(&scene.program.images[&id]) { Survey::HasScheduler } else { Survey::Plain };
            process.survey.store(survey as u32, Release);
            continue;
        }
        if let Err(line) = patch(id, process, probes, follows_tasks.then_some(hooks), scene) {
            scene.sink.missing(line);
        }
        process.loads_probed.store(loads, Release);
    }
}

fn patch(
    id: ImageId,
    process: &Process,
    probes: &mut Probes,
    mut hooks: Option<&mut Hooks>,
    scene: &mut Scene,
) -> Result<(), String> {
    let Scene { program, sink, .. } = scene;
    let image = program.images.get_mut(&id).expect("just listed");
    let stat = || procfs::process::Process::new(image.pid.0 as i32).and_then(|process| process.stat());
    if image.patches.probed.is_empty() && stat().is_ok_and(|stat| stat.num_threads > 1) {
        return Err("Whole-call probes and tasks: a library started threads before the agent could hold the program. Load that library later.".into());
    }
    crate::experiment::prepare(image, process)?;
    let fresh: Vec<_> =
        image.mappings().filter(|mapping| !image.patches.probed.contains(&mapping.range.start)).cloned().collect();
    for mapping in fresh {
        image.patches.probed.push(mapping.range.start);
        let Some(binary) = mapping.binary().filter(|_| !mapping.module.is_agent && mapping.module.name != "[vdso]")
        else {
            continue;
        };
        // The thread that is waiting for us stands in the loader, which so gets one hook and no probes.
        if mapping.module.name.starts_with("ld-") {
            let hook = binary.symbol_address("_dl_debug_state").filter(|_| probes.are_wanted());
            let plan = |hook: u64| {
                image.plan_hook(&mapping, hook.wrapping_add(mapping.bias), process.load_handler.load(Relaxed), 0).ok()
            };
            let writes = hook.map(|hook| hook.0).and_then(plan);
            write(image, &mapping, writes.unwrap_or_default(), sink)?;
            continue;
        }
        if let Some(hooks) = &mut hooks {
            let writes = hooks.plan(image, &mapping, process, sink);
            write(image, &mapping, writes, sink)?;
        }
        if probes.are_wanted() {
            let writes = probes.plan(image, &mapping, binary, process, sink);
            write(image, &mapping, writes, sink)?;
        }
    }
    Ok(())
}

fn write(image: &Image, mapping: &Mapping, mut writes: Vec<Write>, sink: &mut Sink) -> Result<(), String> {
    let memory = image.memory().map_err(memory::refusal)?;
    // A debugger's breakpoints, or a file that was replaced, would make the plan wrong.
    let is_as_in_file = |write: &Write| {
        let range = write.address..write.address + write.bytes.len() as u64;
        mapping.file_bytes(&range) == memory.read(range).as_deref()
    };
    if !writes.iter().filter(|write| mapping.range.contains(&write.address)).all(is_as_in_file) {
        sink.missing(format!(
            "Calls in {}: its code in memory differs from its file. Run it without a debugger.",
            mapping.module.name
        ));
        return Ok(());
    }
    // Trampolines go first, so that a failure never leaves a jump to nowhere.
    writes.sort_by_key(|write| mapping.range.contains(&write.address));
    writes
        .iter()
        .try_for_each(|write| memory.write(write.address, &write.bytes))
        .map_err(|error| memory::refusal(&error))
}
