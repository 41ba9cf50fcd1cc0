//! The barriers of a workgroup and of a cluster (guide 5.6).

use super::Event;
use super::wave::Wave;

pub const WORKGROUP_BARRIER: i32 = -1;
pub const CLUSTER_BARRIER: i32 = -3;

#[derive(Default)]
pub struct Barrier {
    /// A barrier with one member holds nobody.
    members: u32,
    signals: u32,
    completions: u32,
    /// Whether the only member is told that another signalled before it.
    is_preceded: bool,
}

impl Barrier {
    pub fn new(members: u32) -> Self {
        Self {
            members,
            ..Self::default()
        }
    }

    pub fn of_lone_wave(is_first: bool) -> Self {
        Self {
            is_preceded: !is_first,
            ..Self::new(1)
        }
    }

    pub fn is_unsignalled(&self) -> bool {
        self.signals == 0 && !self.is_preceded
    }

    /// A member that has ended is no longer waited for.
    pub fn lose_member(&mut self) {
        self.members -= 1;
        self.complete_if_full();
    }

    fn complete_if_full(&mut self) {
        if self.signals >= self.members {
            self.signals = 0;
            self.completions += 1;
        }
    }
}

impl Wave<'_> {
    /// Which of the surroundings' barriers an id names. Named barriers are not modelled.
    fn barrier_index(&mut self, id: i32) -> usize {
        let is_alone = self.around.barriers[0].borrow().members == 1;
        if !is_alone && !matches!(id, WORKGROUP_BARRIER | CLUSTER_BARRIER) {
            self.unknown();
        }
        usize::from(id == CLUSTER_BARRIER)
    }

    /// Returns whether this wave is the first to signal.
    pub fn signal_barrier(&mut self, id: i32) -> bool {
        self.events.push(Event::Barrier(id));
        let index = self.barrier_index(id);
        let mut barrier = self.around.barriers[index].borrow_mut();
        let is_first = barrier.is_unsignalled();
        barrier.signals += 1;
        barrier.complete_if_full();
        self.yields = self.lags && barrier.signals > 0;
        is_first
    }

    pub fn wait_at_barrier(&mut self, id: i32) {
        let index = self.barrier_index(id);
        self.barrier_waits[index] += 1;
        self.yields = self.is_held();
    }

    pub fn is_held(&self) -> bool {
        let mut barriers = self.around.barriers.iter().zip(self.barrier_waits);
        barriers.any(|(barrier, waits)| {
            let barrier = barrier.borrow();
            barrier.members > 1 && barrier.completions < waits
        })
    }
}
