//! Forces values at moments far into a run. The thread counts the visits itself, and traps only at
//! the one that is due.

use anyhow::Result;
use nix::libc::user_regs_struct;

use super::forcing::ProbeStop;
use super::jumps::{Metering, meter};
use super::snapshot::Snapshot;
use super::space::{AddressSpace, Gate};
use super::supervisor::Supervisor;
use super::tracee::Tracee;

impl Supervisor<'_, '_, '_> {
    /// Sets a new thread's countdowns to the first visits that are due.
    pub(super) fn arm_gates(&self, tracee: Tracee) -> Result<()> {
        let (Some(Metering::Gates(points)), Some(buffer)) =
            (&self.installer.metering, self.tasks[&tracee].slot)
        else {
            return Ok(());
        };
        points.iter().enumerate().try_for_each(|(gate, &point)| {
            let due = self.forcer.next_hit(self.recorder.name(tracee.0), point);
            self.set(buffer, meter::countdown(gate), due.unwrap_or(u64::MAX))
        })
    }

    pub(super) fn pass_gate(
        &mut self,
        tracee: Tracee,
        space: &AddressSpace,
        Gate { module, base, address }: Gate,
        mut registers: user_regs_struct,
    ) -> Result<()> {
        let (Some(Metering::Gates(points)), Some(buffer)) =
            (&self.installer.metering, self.tasks[&tracee].slot)
        else {
            return Ok(());
        };
        let (plan, stream) = (self.installer.plan, self.recorder.name(tracee.0));
        let (module, bases, mut pokes) = (&plan.modules[module], space.bases(), Vec::new());
        let mut snapshot = Snapshot::new(tracee, &registers, base);
        for probe in &module.probes[module.probes_in(address..address + 1)] {
            let countdown = points.iter().position(|&it| it == probe.point).map(meter::countdown);
            let is_open =
                |&field: &u32| probe.purpose.variable().is_some() && self.get(buffer, field) == 0;
            let Some((countdown, hit)) =
                countdown.filter(is_open).zip(self.forcer.next_hit(stream, probe.point))
            else {
                continue;
            };
            let (registers, snapshot, pokes) = (&mut registers, &mut snapshot, &mut pokes);
            let mut stop = ProbeStop { tracee, stream, bases: &bases, registers, snapshot, pokes };
            self.forcer.arrive(stream, probe.point, hit);
            self.forcer.reach(plan, probe, module.capture(probe), &mut stop)?;
            let next = self.forcer.next_hit(stream, probe.point);
            self.set(buffer, countdown, next.map_or(u64::MAX, |it| it - hit))?;
        }
        self.tasks.entry(tracee).and_modify(|task| task.pokes = pokes);
        Ok(tracee.set_registers(registers)?)
    }
}
