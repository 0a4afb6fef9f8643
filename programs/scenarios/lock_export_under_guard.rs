//! An exporter formats the whole stock table while a temporary guard is still alive, and the thread that books orders
//! waits for it. The fix formats a copy.
//!
//! cause: lock
//! function: reserve | Warehouse::reserve
//! resource: open_warehouse
//! culprit: render_csv | export_stock
use std::fmt::Write;
use std::hint::black_box;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::{thread, time::Duration};

const ARTICLES: usize = 60_000;
const ORDERS: usize = 180_000;

#[derive(Clone, Copy)]
struct Article {
    reserved: u64,
    price: f64,
}

struct Warehouse {
    stock: Mutex<Vec<Article>>,
}

impl Warehouse {
    #[inline(never)]
    fn reserve(&self, lines: &[(usize, u64)]) -> f64 {
        let mut stock = self.stock.lock().unwrap();
        let mut total = 0.0;
        for &(article, count) in lines {
            stock[article].reserved += count;
            total += stock[article].price * count as f64;
        }
        total
    }
}

#[inline(never)]
fn open_warehouse() -> Arc<Warehouse> {
    let stock = (0..ARTICLES).map(|i| Article { reserved: 0, price: 0.99 + (i % 700) as f64 * 0.37 }).collect();
    Arc::new(Warehouse { stock: Mutex::new(stock) })
}

#[inline(never)]
fn receive_order(number: usize) -> String {
    (1..25).fold(String::with_capacity(256), |mut text, line| {
        write!(text, "{}x{};", (number * 31 + line * 7919) % ARTICLES, 1 + line % 5).unwrap();
        text
    })
}

#[inline(never)]
fn book_order(warehouse: &Warehouse, text: &str) -> f64 {
    let fields = text.split(';').filter_map(|line| line.split_once('x'));
    let lines: Vec<_> = fields.map(|(article, count)| (article.parse().unwrap(), count.parse().unwrap())).collect();
    warehouse.reserve(&lines) * 1.2
}

#[inline(never)]
fn render_csv(stock: &[Article]) -> String {
    let mut text = String::new();
    for (number, article) in stock.iter().enumerate() {
        writeln!(text, "{number},{},{:.2}", article.reserved, article.price).unwrap();
    }
    text
}

#[inline(never)]
fn export_stock(warehouse: &Warehouse, slow: bool) -> String {
    if slow {
        return render_csv(&warehouse.stock.lock().unwrap());
    }
    let copy = warehouse.stock.lock().unwrap().clone();
    render_csv(&copy)
}

fn main() {
    let slow = std::env::args().nth(1).expect("slow or fixed") == "slow";
    let (warehouse, closed) = (open_warehouse(), AtomicBool::new(false));
    thread::scope(|scope| {
        scope.spawn(|| {
            while !closed.load(Relaxed) {
                black_box(export_stock(&warehouse, slow));
                thread::sleep(Duration::from_millis(2));
            }
        });
        println!("{:.0} invoiced", (0..ORDERS).map(|n| book_order(&warehouse, &receive_order(n))).sum::<f64>());
        closed.store(true, Relaxed);
    });
}
