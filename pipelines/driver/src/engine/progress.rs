//! Shows how far a phase is: as a bar on a terminal, and as a line now and then in a log.

use std::time::Duration;

use anyhow::Result;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::events::Event;
use crate::job::Job;

const NEWS_INTERVAL: Duration = Duration::from_secs(5);

pub(super) struct Progress {
    bar: ProgressBar,
    next_news: Duration,
}

impl Progress {
    pub(super) fn start(title: &str, jobs: &[Job]) -> Result<Progress> {
        let style = ProgressStyle::with_template(
            "{spinner} {prefix:.bold} {bar:20} {pos}/{len} {elapsed} {wide_msg}",
        )?;
        let bar = ProgressBar::new(jobs.len() as u64)
            .with_style(style)
            .with_prefix(title.to_owned())
            .with_finish(ProgressFinish::AndClear);
        if bar.is_hidden() {
            let builds = jobs.iter().any(|it| it.stage == "build");
            Event::Phase { title: title.to_owned(), builds }.emit();
        }
        bar.enable_steady_tick(Duration::from_millis(200));
        Ok(Progress { bar, next_news: NEWS_INTERVAL })
    }

    pub(super) fn advance(&mut self) {
        self.bar.inc(1);
        self.log(&format!("{} of {} jobs", self.bar.position(), self.bar.length().unwrap_or(0)));
    }

    pub(super) fn tell(&mut self, news: String) {
        if let Some(news) = news.strip_prefix(whybroke_cli::ANNOUNCEMENT) {
            return self.bar.suspend(|| Event::Progress(news.to_owned()).emit());
        }
        self.log(&news);
        self.bar.set_message(news);
    }

    fn log(&mut self, news: &str) {
        if self.bar.is_hidden() && self.bar.elapsed() >= self.next_news {
            self.next_news = self.bar.elapsed() + NEWS_INTERVAL;
            Event::Progress(news.to_owned()).emit();
        }
    }
}
