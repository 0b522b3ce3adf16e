//! Tells the editor how each analysis goes, and what it has found.

use std::collections::BTreeSet;
use std::path::PathBuf;

use lsp_types::{
    CodeLensRefreshRequest, LogMessageNotification, LogMessageParams, MessageType,
    ProgressNotification, ProgressParams, ProgressToken, PublishDiagnosticsNotification,
    PublishDiagnosticsParams, WorkDoneProgressBegin, WorkDoneProgressCreateParams,
    WorkDoneProgressCreateRequest, WorkDoneProgressEnd, WorkDoneProgressReport,
};
use serde::Serialize;

use super::findings::Annotations;
use super::{Client, uri};
use crate::events::Event;
use crate::watch::News;

/// The exit status of an analysis whose options are wrong.
const WRONG_CALL: i32 = 2;

pub(super) struct Status<'c> {
    client: &'c Client,
    sources: PathBuf,
    out: PathBuf,
    /// Counts the analyses, and names their progress.
    number: u64,
    /// The error that the running analysis has reported, if any.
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
                self.begin_progress();
            }
            News::Said(event @ Event::Error(_)) => self.error = Some(event.text()),
            News::Said(event) => {
                let message = Some(event.text().trim().to_owned());
                self.progress(WorkDoneProgressReport { message, ..Default::default() });
            }
            News::Cancelled => self
                .progress(WorkDoneProgressEnd { message: Some("a file has changed".to_owned()) }),
            News::Ended(status) if self.error.is_none() && status.code() != Some(1) => {
                let read = Annotations::read(&self.sources, &self.out);
                let findings =
                    read.inspect_err(|it| self.client.show(MessageType::Error, &format!("{it:#}")));
                self.publish(findings.unwrap_or_default());
            }
            // A project that does not build is everyday work, and no cause for a pop-up.
            News::Ended(status) => {
                let text = self.error.take().unwrap_or_default();
                match status.code() {
                    Some(WRONG_CALL) => self.client.show(MessageType::Error, &text),
                    _ => self.client.notify::<LogMessageNotification>(LogMessageParams {
                        kind: MessageType::Info,
                        message: text.clone(),
                    }),
                }
                self.publish(Annotations {
                    summary: text.lines().next().unwrap_or_default().to_owned(),
                    ..Annotations::default()
                });
            }
        }
    }

    fn publish(&self, findings: Annotations) {
        let mut state = self.client.state();
        let old = std::mem::replace(&mut state.annotations, findings);
        for file in BTreeSet::from_iter(old.files().chain(state.annotations.files())) {
            let diagnostics = state.annotations.diagnostics(file);
            self.client.notify::<PublishDiagnosticsNotification>(PublishDiagnosticsParams {
                uri: uri(file),
                version: None,
                diagnostics,
            });
        }
        let summary = state.annotations.summary.clone();
        drop(state);
        if self.client.can("/workspace/codeLens/refreshSupport") {
            self.client.ask::<CodeLensRefreshRequest>(());
        }
        self.progress(WorkDoneProgressEnd { message: Some(summary) });
    }

    fn begin_progress(&self) {
        if let Some(token) = self.progress_token() {
            self.client
                .ask::<WorkDoneProgressCreateRequest>(WorkDoneProgressCreateParams { token });
        }
        self.progress(WorkDoneProgressBegin { title: "whybroke".to_owned(), ..Default::default() });
    }

    fn progress(&self, value: impl Serialize) {
        if let Some(token) = self.progress_token() {
            let value = serde_json::to_value(value).expect("the protocol's types are valid JSON");
            self.client.notify::<ProgressNotification>(ProgressParams { token, value });
        }
    }

    /// `None` if the editor cannot show progress.
    fn progress_token(&self) -> Option<ProgressToken> {
        let token = ProgressToken::String(format!("whybroke-{}", self.number));
        self.client.can("/window/workDoneProgress").then_some(token)
    }
}
