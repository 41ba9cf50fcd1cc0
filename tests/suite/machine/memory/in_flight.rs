//! Memory operations between their issue and their completion (guide 5.7.1).
//!
//! An operation does nothing until something forces it to finish: a wait, a full counter, the end
//! of the wave, or a later access of the same wave to the same global memory. Until then other
//! waves see the old contents, and a load sees what they store meanwhile.

use std::collections::VecDeque;
use std::ops::Range;

use super::space::is_in_lds;
use super::transfer::Transfer;
use crate::machine::Lanes;
use crate::machine::instruction::Counter;
use crate::machine::wave::Wave;

/// What stands in LDS while a copy to it is under way. It is a NaN in most float formats.
const UNDEFINED: u8 = 0xFF;

/// One piece of an asynchronous or tensor operation.
pub struct Move {
    /// `None` fills with zeros.
    pub from: Option<u64>,
    pub to: u64,
    /// At most 16.
    pub bytes: usize,
}

pub enum Effect {
    None,
    Transfer(Transfer),
    Moves(Vec<Move>),
    /// The result of a move between lanes.
    Result {
        register: u32,
        values: Box<Lanes>,
        lanes: u32,
    },
}

struct Pending {
    /// Counts the wave's operations of all kinds.
    number: usize,
    /// Covers the addresses of a transfer.
    span: Range<u64>,
    effect: Effect,
}

#[derive(Default)]
pub struct InFlight {
    /// By counter, oldest first.
    queues: [VecDeque<Pending>; Counter::ALL.len()],
    issued: usize,
}

impl Wave<'_> {
    pub(super) fn issue(&mut self, counter: Counter, effect: Effect) {
        self.wait_for(counter, Counter::MOST - 1);
        let mut span = 0..0;
        match &effect {
            Effect::Transfer(transfer) => span = transfer.span(),
            // A copy may also land at once, under a reader that has not finished.
            Effect::Moves(moves) => {
                for piece in moves.iter().filter(|piece| is_in_lds(piece.to)) {
                    self.write(piece.to, &[UNDEFINED; 16][..piece.bytes]);
                }
            }
            _ => {}
        }
        self.step.counters.push(counter);
        self.in_flight.issued += 1;
        let number = self.in_flight.issued;
        self.in_flight.queues[counter as usize].push_back(Pending {
            number,
            span,
            effect,
        });
    }

    pub fn wait_for(&mut self, counter: Counter, count: u32) {
        while self.in_flight.queues[counter as usize].len() > count as usize {
            self.finish_oldest(counter);
        }
    }

    fn finish_oldest(&mut self, counter: Counter) {
        let Pending {
            number,
            span,
            effect,
        } = self.in_flight.queues[counter as usize].pop_front().unwrap();
        // A wave's loads and stores of one address stay in order.
        if let Counter::Load | Counter::Store = counter {
            let other = if counter == Counter::Load {
                Counter::Store
            } else {
                Counter::Load
            };
            let comes_first = |earlier: &Pending| {
                earlier.number < number
                    && earlier.span.start < span.end
                    && span.start < earlier.span.end
            };
            while self.in_flight.queues[other as usize]
                .iter()
                .any(comes_first)
            {
                self.finish_oldest(other);
            }
        }
        match effect {
            Effect::None => {}
            Effect::Transfer(transfer) => self.carry_out(&transfer),
            Effect::Moves(moves) => {
                for piece in moves {
                    let bytes = &mut [0; 16][..piece.bytes];
                    if let Some(from) = piece.from {
                        self.read(from, bytes);
                    }
                    self.write(piece.to, bytes);
                }
            }
            Effect::Result {
                register,
                values,
                lanes,
            } => self.put_lanes(register, &values, lanes, None),
        }
    }
}
