//! Fills in the report beside the passes. Each method that takes a pass runs it, and meanwhile
//! describes the result of the pass before on another thread.

use super::kernels::KernelUpdate;
use super::task::Task;
use super::{refusals, summary};
use crate::elf::{Draft, Image};
use crate::layout::{Layout, LayoutInput};
use crate::program::Program;
use crate::report::{ObjectReport, Prologue};
use crate::rules::entry::KernelEntry;
use crate::unpatchable::Unpatchable;

pub struct Reporter<'a> {
    task: &'a Task,
    report: &'a mut ObjectReport,
    /// What each entry has in the input.
    prologues: Vec<Prologue>,
}

impl<'a> Reporter<'a> {
    pub fn new(task: &'a Task, report: &'a mut ObjectReport) -> Self {
        Self {
            task,
            report,
            prologues: Vec::new(),
        }
    }

    pub fn note_entries(&mut self, entries: &[KernelEntry]) {
        self.prologues = summary::prologues(entries);
    }

    pub fn note_labels(&mut self, retagged: u64) {
        let (task, report) = (self.task, &mut *self.report);
        report.retagged = retagged;
        report.relabelled_for = task
            .relabels
            .then(|| task.request.target_processor().to_string());
    }

    pub fn note_traps(&mut self, program: &Program, traps: &[Unpatchable]) {
        refusals::describe_traps(program, &self.task.rules, traps, self.report);
    }

    pub fn note_additions(&mut self, input: LayoutInput, layout: Option<&Layout>) {
        if self.task.request.list_kernels && self.task.request.count_additions {
            summary::describe_additions(input, layout, self.report);
        }
    }

    pub fn input_beside<R: Send>(
        &mut self,
        program: &Program,
        entries: &[KernelEntry],
        pass: impl FnOnce() -> R + Send,
    ) -> R {
        let prologues = std::mem::take(&mut self.prologues);
        self.beside(pass, |report| {
            summary::describe_input(program, entries, &prologues, report);
        })
    }

    pub fn plan_beside<R: Send>(
        &mut self,
        input: LayoutInput,
        pass: impl FnOnce() -> R + Send,
    ) -> R {
        self.beside(pass, |report| summary::describe_plan(input, report))
    }

    pub fn layout_beside<R: Send>(
        &mut self,
        input: LayoutInput,
        layout: &Layout,
        updates: &[KernelUpdate],
        pass: impl FnOnce() -> R + Send,
    ) -> R {
        self.beside(pass, |report| {
            summary::describe_result(input, layout, updates, report);
        })
    }

    /// Adds what only the written file shows.
    pub fn note_image(
        &mut self,
        input: LayoutInput,
        layout: &Layout,
        draft: &Draft,
        image: &mut Image,
    ) {
        let request = &self.task.request;
        let has_several_sections = !draft.object.is_relocatable() && draft.code_section_count() > 1;
        // AMD's translator does not look at strict code.
        if request.list_kernels
            && request.is_b0_to_a0()
            && !self.task.relabels
            && has_several_sections
        {
            self.report
                .notices
                .push(summary::SEVERAL_SECTIONS.to_owned());
        }
        refusals::follow_traps(layout, self.report);
        if request.list_patches {
            self.report.patches = summary::patches(input, layout, image);
        }
    }

    fn beside<R: Send>(
        &mut self,
        pass: impl FnOnce() -> R + Send,
        describe: impl FnOnce(&mut ObjectReport) + Send,
    ) -> R {
        match self.task.request.list_kernels {
            true => rayon::join(pass, || describe(self.report)).0,
            false => pass(),
        }
    }
}
