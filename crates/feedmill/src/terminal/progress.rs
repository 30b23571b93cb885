//! A progress bar, for work that turns out to take a while.

use std::io::{self, IsTerminal};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use feedmill_engine::scan::Progress;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use tokio::time::sleep;

const SHOW_AFTER: Duration = Duration::from_millis(300);
const REDRAW_EVERY: Duration = Duration::from_millis(80);

pub async fn with_progress<T>(progress: &Progress, work: impl Future<Output = T>) -> T {
    if !io::stderr().is_terminal() {
        return work.await;
    }
    tokio::select! {
        result = work => result,
        never = draw(progress) => match never {},
    }
}

async fn draw(progress: &Progress) -> std::convert::Infallible {
    while !progress.has_started.load(Ordering::Relaxed) {
        sleep(REDRAW_EVERY).await;
    }
    sleep(SHOW_AFTER).await;
    let bar = ProgressBar::no_length().with_finish(ProgressFinish::AndClear);
    let style =
        |template| ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
    let get = |counter: &AtomicU64| counter.load(Ordering::Relaxed);
    loop {
        let (what, done, total) = match get(&progress.compare.bytes) {
            0 => ("downloading", get(&progress.download.received), get(&progress.download.total)),
            bytes => ("comparing", bytes, get(&progress.body_bytes)),
        };
        bar.set_style(match total {
            0 => style("{msg} {spinner} {decimal_bytes}"),
            _ => style("{msg} {bar:30} {decimal_bytes} of {decimal_total_bytes}"),
        });
        bar.set_length(total);
        bar.set_position(done);
        bar.set_message(match get(&progress.download.parts) {
            0 => what.to_owned(),
            parts => format!("{what} {}", super::format::counted(parts, "part")),
        });
        bar.tick();
        sleep(REDRAW_EVERY).await;
    }
}
