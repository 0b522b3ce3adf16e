//! Tells the editor how each analysis goes, and what it has found.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde_json::{Value, json};

use super::findings::Findings;
use super::{Client, ERROR, INFO, uri};
use crate::events::Event;
use crate::watch::News;

const WRONG_CALL: i32 = 2;

pub(super) struct Status<'c> {
    client: &'c Client,
    sources: PathBuf,
    out: PathBuf,
    /// Counts the analyses, and names their progress.
    number: u64,
    /// What the analysis has ended with.
    error: Option<String>,
}

impl Status<'_> {
    pub(super) fn new(client: &Client, sources: PathBuf, out: PathBuf) -> Status<'_> {
        Status { client, sources, out, number: 0, error: None }
    }

    pub(super) fn tell(&mut self, news: News) {
        match news {
            News::Started => {
                (self.number, self.error) = (self.number + 1, None);
                self.progress(json!({ "kind": "begin", "title": "whybroke" }));
            }
            News::Said(event @ Event::Error(_)) => self.error = Some(event.text()),
            News::Said(event) => {
                self.progress(json!({ "kind": "report", "message": event.text().trim() }))
            }
            News::Cancelled => {
                self.progress(json!({ "kind": "end", "message": "a file has changed" }))
            }
            News::Ended(status) if self.error.is_none() && status.code() != Some(1) => {
                let read = Findings::read(&self.sources, &self.out);
                let findings = read.inspect_err(|it| self.client.show(ERROR, &format!("{it:#}")));
                self.publish(findings.unwrap_or_default());
            }
            // A project that does not build is everyday work, and no cause for a pop-up.
            News::Ended(status) => {
                let text = self.error.take().unwrap_or_default();
                match status.code() {
                    Some(WRONG_CALL) => self.client.show(ERROR, &text),
                    _ => self
                        .client
                        .notify("window/logMessage", json!({ "type": INFO, "message": text })),
                }
                self.publish(Findings {
                    summary: text.lines().next().unwrap_or_default().to_owned(),
                    ..Findings::default()
                });
            }
        }
    }

    fn publish(&self, findings: Findings) {
        let mut state = self.client.state();
        let old = std::mem::replace(&mut state.findings, findings);
        for file in BTreeSet::from_iter(old.files().chain(state.findings.files())) {
            let diagnostics = state.findings.diagnostics(file);
            self.client.notify(
                "textDocument/publishDiagnostics",
                json!({ "uri": uri(file), "diagnostics": diagnostics }),
            );
        }
        let summary = state.findings.summary.clone();
        drop(state);
        if self.client.can("/workspace/codeLens/refreshSupport") {
            self.client.ask("workspace/codeLens/refresh", Value::Null);
        }
        self.progress(json!({ "kind": "end", "message": summary }));
    }

    fn progress(&self, value: Value) {
        let token = format!("whybroke-{}", self.number);
        if !self.client.can("/window/workDoneProgress") {
            return;
        }
        if value["kind"] == "begin" {
            self.client.ask("window/workDoneProgress/create", json!({ "token": token }));
        }
        self.client.notify("$/progress", json!({ "token": token, "value": value }));
    }
}
