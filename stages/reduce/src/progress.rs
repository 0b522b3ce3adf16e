//! Shows on standard error that the search is alive, even during one long run.

use std::io::{self, Write};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use whybroke_wording::count;

/// The time between two progress lines when standard error is not a terminal.
const LOG_INTERVAL: Duration = Duration::from_secs(10);

pub struct ProgressLine(ProgressBar);

impl ProgressLine {
    pub fn start() -> ProgressLine {
        let style = ProgressStyle::with_template("{spinner} {msg}, {pos} runs, {elapsed}");
        let bar = ProgressBar::new_spinner().with_message("trying the script");
        bar.set_style(style.expect("the template is well formed"));
        if bar.is_hidden() {
            let bar = bar.downgrade();
            std::thread::spawn(move || {
                std::thread::sleep(LOG_INTERVAL);
                while let Some(bar) = bar.upgrade().filter(|bar| !bar.is_finished()) {
                    let _ = writeln!(io::stderr(), "{}, {}", bar.message(), effort(&bar));
                    std::thread::sleep(LOG_INTERVAL);
                }
            });
        } else {
            bar.enable_steady_tick(Duration::from_millis(120));
        }
        ProgressLine(bar)
    }

    pub fn count_run(&self) {
        self.0.inc(1);
    }

    pub fn show(&self, state: String) {
        self.0.set_message(state);
    }

    pub fn state(&self) -> String {
        self.0.message()
    }

    pub fn effort(&self) -> String {
        effort(&self.0)
    }
}

impl Drop for ProgressLine {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}

fn effort(bar: &ProgressBar) -> String {
    format!("{} in {:.1} s", count(bar.position(), "run"), bar.elapsed().as_secs_f64())
}
