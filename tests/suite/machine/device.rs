//! What a runtime does: it loads code objects, allocates buffers and dispatches grids.

use std::cell::RefCell;

use super::barrier::Barrier;
use super::memory::{Memory, fresh_lds};
use super::scheduler::Scheduler;
use super::wave::{Start, Surroundings, TTMP, Wave};
use super::{Descriptor, Image, Model, Stop};

/// Buffers start just below multiples of 2^32, so that an address which loses a carry faults.
const FIRST_BUFFER: u64 = 0x6000_FFFF_FF00;
const BUFFER_DISTANCE: u64 = 2 << 32;

/// What is mapped behind the packet and the arguments, which scalar loads and the prologue overrun.
const PAGE_BYTES: usize = 4096;

/// What a thread gets for calls whose depth the compiler does not know.
const DYNAMIC_STACK_BYTES: u32 = 4096;

/// Workgroups and clusters extend along x.
#[derive(Debug, Clone, Copy)]
pub struct Grid {
    /// How many clusters there are along x and y, or workgroups if there are no clusters.
    pub size: [u32; 2],
    /// The workgroups of a cluster.
    pub cluster: Option<u32>,
    /// The threads of a workgroup.
    pub threads: u32,
}

impl Grid {
    pub fn new(size: [u32; 2], threads: u32) -> Self {
        Self {
            size,
            cluster: None,
            threads,
        }
    }

    fn cluster_size(&self) -> u32 {
        self.cluster.unwrap_or(1)
    }

    /// The trap temporaries that tell a wave where it is (guide 3.5.3).
    fn position(&self, [x, y]: [u32; 2], workgroup: u32, wave: u32) -> Vec<(u32, u32)> {
        let mut sgprs = vec![
            (TTMP + 7, y),
            (TTMP + 8, 1 << 30 | wave << 25),
            (TTMP + 9, x),
        ];
        if let Some(last) = self.cluster.map(|size| size - 1) {
            sgprs.push((TTMP + 6, last << 24 | last << 12 | workgroup));
        }
        sgprs
    }
}

pub struct Device {
    model: Model,
    memory: RefCell<Memory>,
    next_buffer: u64,
}

impl Device {
    pub fn new(model: Model) -> Self {
        Self {
            model,
            memory: RefCell::default(),
            next_buffer: FIRST_BUFFER,
        }
    }

    pub fn load(&mut self, image: &Image) {
        self.memory.get_mut().map_image(image);
    }

    /// Returns the buffer's address. Nothing is mapped on either side of it.
    pub fn allocate(&mut self, bytes: Vec<u8>) -> u64 {
        self.next_buffer += BUFFER_DISTANCE;
        self.memory.get_mut().map(self.next_buffer, bytes);
        self.next_buffer
    }

    pub fn read(&self, address: u64, size: usize) -> Vec<u8> {
        self.memory.borrow().bytes(address, size).unwrap().to_vec()
    }

    /// Runs a kernel of a loaded image. An argument of over 8 bytes takes several `arguments`.
    pub fn dispatch(
        &mut self,
        image: &Image,
        kernel: &str,
        grid: Grid,
        arguments: &[u64],
    ) -> Result<(), Stop> {
        let descriptor = image.descriptor(kernel);
        let segment = argument_segment(image, kernel, grid, arguments);
        let user_sgprs = self.user_sgprs(&descriptor, grid, segment);
        let mut scheduler = Scheduler::default();
        for y in 0..grid.size[1] {
            for x in 0..grid.size[0] {
                self.run_cluster(&mut scheduler, &descriptor, grid, [x, y], &user_sgprs)?;
            }
        }
        Ok(())
    }

    fn user_sgprs(&mut self, descriptor: &Descriptor, grid: Grid, segment: Vec<u8>) -> Vec<u32> {
        let dwords = segment
            .as_chunks()
            .0
            .iter()
            .copied()
            .map(u32::from_le_bytes);
        let preloaded = descriptor.preloaded_dwords();
        let preloaded: Vec<_> = dwords.take(preloaded.end).skip(preloaded.start).collect();
        // The packet, the queue, the arguments and the dispatch's id.
        let pairs = [self.allocate(packet(grid)), 0, self.allocate(segment), 0];
        let enabled = (1..)
            .zip(pairs)
            .filter(|(bit, _)| descriptor.has_property(*bit));
        let halves = enabled.flat_map(|(_, pair)| [pair as u32, (pair >> 32) as u32]);
        let scratch_size = descriptor
            .has_property(6)
            .then(|| descriptor.scratch_bytes());
        halves.chain(scratch_size).chain(preloaded).collect()
    }

    fn run_cluster(
        &self,
        scheduler: &mut Scheduler,
        descriptor: &Descriptor,
        grid: Grid,
        place: [u32; 2],
        user_sgprs: &[u32],
    ) -> Result<(), Stop> {
        let wave_count = grid.threads.div_ceil(32);
        let workgroup = |_| {
            (
                RefCell::new(fresh_lds()),
                RefCell::new(Barrier::new(wave_count)),
            )
        };
        let workgroups: Vec<_> = (0..grid.cluster_size()).map(workgroup).collect();
        let cluster_barrier = RefCell::new(Barrier::new(grid.cluster_size()));
        let stack_bytes = DYNAMIC_STACK_BYTES * u32::from(descriptor.has_dynamic_stack());
        let mut waves = Vec::new();
        for (workgroup, (lds, barrier)) in (0..).zip(&workgroups) {
            let surroundings = Surroundings {
                model: self.model,
                memory: &self.memory,
                lds,
                barriers: [barrier, &cluster_barrier],
                cluster_id: grid.cluster.is_some().into(),
                moves_tensors: true,
            };
            for wave in 0..wave_count {
                let user_sgprs = (0..).zip(user_sgprs.iter().copied());
                let start = Start {
                    sgprs: user_sgprs
                        .chain(grid.position(place, workgroup, wave))
                        .collect(),
                    threads: 32 * wave..grid.threads.min(32 * (wave + 1)),
                    scratch_bytes: descriptor.scratch_bytes() + stack_bytes,
                };
                waves.push(Wave::start(surroundings, descriptor, &start));
            }
        }
        scheduler.run(&mut waves)
    }
}

/// The sizes in an HSA dispatch packet.
fn packet(grid: Grid) -> Vec<u8> {
    let width = grid.size[0] * grid.cluster_size() * grid.threads;
    let dwords = [2 << 16, 1 << 16 | grid.threads, 1, width, grid.size[1], 1];
    let mut packet = dwords.map(u32::to_le_bytes).concat();
    packet.resize(PAGE_BYTES, 0);
    packet
}

/// Lays the arguments out as the metadata says, and fills in the hidden ones.
fn argument_segment(image: &Image, kernel: &str, grid: Grid, arguments: &[u64]) -> Vec<u8> {
    let size = image.metadata(kernel, ".kernarg_segment_size") as usize;
    let mut segment = vec![0; size + PAGE_BYTES];
    let mut arguments = arguments.iter().copied();
    for (kind, place) in image.arguments(kernel) {
        for piece in segment[place].chunks_mut(8) {
            let value = match kind.strip_prefix("hidden_") {
                None => arguments.next().expect("an argument is missing"),
                Some("block_count_x") => (grid.size[0] * grid.cluster_size()).into(),
                Some("block_count_y") => grid.size[1].into(),
                Some("group_size_x") => grid.threads.into(),
                Some("block_count_z" | "group_size_y" | "group_size_z") => 1,
                Some("grid_dims") => 2,
                Some(_) => 0,
            };
            piece.copy_from_slice(&value.to_le_bytes()[..piece.len()]);
        }
    }
    assert_eq!(arguments.next(), None, "{kernel} takes fewer arguments");
    segment
}
