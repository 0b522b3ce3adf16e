//! What an analysis says on its standard error: text for a person, or JSON lines for `watch`.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use serde::{Deserialize, Serialize};
use whybroke_wording::one_line;

/// The hidden option of `analyze` that asks for JSON.
pub(crate) const AS_JSON: &str = "json-events";

static IS_JSON: AtomicBool = AtomicBool::new(false);

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Event {
    Phase {
        title: String,
        builds: bool,
    },
    /// How far the phase is.
    Progress(String),
    /// What is now known, ahead of the report.
    Finding(String),
    /// Ends the analysis.
    Error(String),
    /// A line that a program other than the driver has written.
    Other(String),
}

pub(crate) fn use_json() {
    IS_JSON.store(true, Relaxed);
}

impl Event {
    pub(crate) fn emit(&self) {
        match serde_json::to_string(self) {
            Ok(json) if IS_JSON.load(Relaxed) => eprintln!("{json}"),
            _ => eprintln!("{}", self.text()),
        }
    }

    pub(crate) fn of_line(line: &[u8]) -> Event {
        serde_json::from_slice(line)
            .unwrap_or_else(|_| Event::Other(whybroke_wording::printable(line)))
    }

    pub(crate) fn text(&self) -> String {
        match self {
            Event::Phase { title: text, .. } | Event::Finding(text) | Event::Other(text) => {
                one_line(text)
            }
            Event::Progress(text) => format!("  {}", one_line(text)),
            Event::Error(text) => format!("error: {text}"),
        }
    }
}
