//! All that is known about the function whose probes are being planned.

use anyhow::Result;
use iced_x86::Instruction;

use crate::binary::{Binary, Frames};
use crate::debug::DebugInfo;
use crate::debug::functions::{LocalVariable, Subprogram};
use crate::targets::{TargetFunction, Targets};
use crate::words::{SourceIndex, Words};

pub(crate) struct FunctionContext<'c> {
    pub binary: &'c Binary<'c>,
    pub program: &'c DebugInfo,
    pub sources: &'c SourceIndex<'c>,
    pub function: &'c Subprogram,
    /// The instructions of each of its ranges in turn.
    pub code: Vec<Instruction>,
    pub frames: Frames,
    /// The variables that the compiler keeps in registers, moves about or has removed.
    pub roaming: Vec<&'c LocalVariable>,
    /// The size of each variable, which every access to the frame asks for.
    pub sizes: Vec<Option<i64>>,
    targets: &'c Targets,
    /// The source words of each body: the function itself, and each inlined call.
    words: Vec<Words<'c>>,
}

impl<'c> FunctionContext<'c> {
    pub(crate) fn new(
        binary: &'c Binary<'c>,
        program: &'c DebugInfo,
        sources: &'c SourceIndex<'c>,
        targets: &'c Targets,
        function: &'c Subprogram,
    ) -> Result<FunctionContext<'c>> {
        let frames = binary.frames(&function.ranges)?;
        let code = function.ranges.iter().flat_map(|it| binary.instructions(it.clone())).collect();
        let roaming = function.variables.iter().filter(|it| !it.location.is_settled()).collect();
        let sizes = function.variables.iter().map(|it| program.types.size(it.type_of)).collect();
        let spans = function.bodies.iter().zip(function.last_lines());
        let words = spans.map(|(body, end)| sources.lines(&body.file, body.line..=end)).collect();
        Ok(FunctionContext {
            binary,
            program,
            sources,
            function,
            code,
            frames,
            roaming,
            sizes,
            targets,
            words,
        })
    }

    pub(crate) fn target(&self, body: usize) -> Option<&'c TargetFunction> {
        let body = &self.function.bodies[body];
        self.targets.at(&body.file, body.line)
    }

    pub(crate) fn is_target(&self, body: usize) -> bool {
        self.target(body).is_some()
    }

    /// Whether the code follows its source so closely that a debugger would find the same values by
    /// name.
    pub(crate) fn is_plain(&self) -> bool {
        self.roaming.is_empty() && self.function.bodies.len() == 1 && !self.function.optimised
    }

    /// The words of a body's source.
    pub(crate) fn words(&self, body: usize) -> &Words<'c> {
        &self.words[body]
    }
}
