//! A device with objects loaded, as a test's host code sees it.

use super::host::{Array, Format};
use crate::machine::{Device, Grid, Image, Model, Stop};

/// An error is a fault or a wrong answer.
pub type Verdict = Result<(), String>;

pub struct Gpu {
    device: Device,
    images: Vec<Image>,
}

/// A result that a kernel is to write.
pub struct Output {
    pub address: u64,
    format: Format,
    expected: Vec<f64>,
}

impl Gpu {
    pub fn new(model: Model, objects: &[Vec<u8>]) -> Self {
        let bases = (0..).map(|index| Image::BASE + (index << 36));
        let images: Vec<_> = objects
            .iter()
            .zip(bases)
            .map(|(file, base)| Image::load_at(file, base))
            .collect();
        let mut device = Device::new(model);
        images.iter().for_each(|image| device.load(image));
        Self { device, images }
    }

    pub fn upload(&mut self, array: &Array) -> u64 {
        self.device.allocate(array.bytes.clone())
    }

    /// Room for a result, full of junk.
    pub fn output(&mut self, format: Format, expected: impl IntoIterator<Item = f64>) -> Output {
        let expected: Vec<_> = expected.into_iter().collect();
        let address = self
            .device
            .allocate(vec![0x7E; format.size(expected.len())]);
        Output {
            address,
            format,
            expected,
        }
    }

    /// The same for a result that the kernel makes out of `start`.
    pub fn in_place(&mut self, start: &Array, expected: impl IntoIterator<Item = f64>) -> Output {
        Output {
            address: self.upload(start),
            format: start.format,
            expected: expected.into_iter().collect(),
        }
    }

    pub fn launch(&mut self, kernel: &str, grid: Grid, arguments: &[u64]) -> Verdict {
        let image = self.images.iter().find(|image| image.has_kernel(kernel));
        let image = image.unwrap_or_else(|| panic!("no object has {kernel}"));
        self.device
            .dispatch(image, kernel, grid, arguments)
            .map_err(Stop::into_fault)
    }

    pub fn download(&self, address: u64, format: Format, count: usize) -> Array {
        Array::from_bytes(format, self.device.read(address, format.size(count)))
    }

    /// Each element must be the expected one, but for the rounding to its format.
    pub fn expect(&self, output: &Output) -> Verdict {
        self.expect_within(output, 0.)
    }

    /// `slack` allows for the roundings on the way.
    pub fn expect_within(&self, output: &Output, slack: f64) -> Verdict {
        assert!(!output.expected.is_empty());
        let found = self.download(output.address, output.format, output.expected.len());
        for (index, (found, &expected)) in found.values.iter().zip(&output.expected).enumerate() {
            let is_close =
                (found - expected).abs() <= output.format.rounding_error(expected) + slack;
            if !is_close {
                return Err(format!("element {index} is {found}, not {expected}"));
            }
        }
        Ok(())
    }
}
