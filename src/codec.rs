//! The compression formats that containers use, behind one reader and one writer.

use std::io::{self, BufRead, ErrorKind, Read, Write};

use flate2::Compression;
use flate2::bufread::{DeflateDecoder, GzDecoder, ZlibDecoder};
use liblzma::stream::{Check, LzmaOptions, PRESET_DEFAULT, Stream};
use zstd::zstd_safe::{self, CParameter};

/// At this level zlib-rs packs as tightly as zlib's default; its own default gives 20% more bytes.
pub const DEFLATE_LEVEL: Compression = Compression::new(7);

pub const GZIP_MAGIC: &[u8] = b"\x1f\x8b\x08";
pub const ZSTD_MAGIC: &[u8] = b"\x28\xb5\x2f\xfd";
pub const XZ_MAGIC: &[u8] = b"\xfd7zXZ\0";
pub const BZIP2_MAGIC: &[u8] = b"BZh";

/// The largest window that `zstd --long` writes.
const ZSTD_WINDOW_LOG: u32 = 31;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Codec {
    Stored,
    Deflate,
    Zlib,
    Gzip,
    Zstd,
    Xz,
    /// The `.lzma` format that came before xz.
    Lzma,
    Bzip2,
}

impl Codec {
    /// The codec whose magic number starts `head`.
    pub fn of(head: &[u8]) -> Self {
        match head {
            [0x78, 0x01 | 0x5e | 0x9c | 0xda, ..] => Self::Zlib,
            [
                0x5d,
                0,
                0,
                _,
                _,
                _,
                _,
                _,
                _,
                _,
                0 | 0xff,
                0 | 0xff,
                0 | 0xff,
                0,
                ..,
            ] => Self::Lzma,
            [b'B', b'Z', b'h', b'1'..=b'9', ..] => Self::Bzip2,
            _ if head.starts_with(GZIP_MAGIC) => Self::Gzip,
            _ if head.starts_with(ZSTD_MAGIC) || is_skippable_frame(head) => Self::Zstd,
            _ if head.starts_with(XZ_MAGIC) => Self::Xz,
            _ => Self::Stored,
        }
    }

    /// Reads the stream at the start of `input`, and leaves what follows it unread.
    pub fn decoder(self, input: PackedInput) -> Decoder {
        Decoder {
            codec: self,
            state: DecoderState::Before(input),
            frames: 0,
            has_skippable_frame: false,
        }
    }

    /// Fills the empty `plain` with the `size` bytes that all of `packed` must expand to.
    pub fn expand(self, mut packed: &[u8], size: usize, plain: &mut Vec<u8>) -> io::Result<()> {
        const WRONG_SIZE: &str = "it does not expand to the size that it declares";
        // One byte more than was declared, if there is one, shows that the size is wrong.
        let room = size.saturating_add(1);
        let is_whole = if self == Self::Zstd {
            // In one call, zstd needs no window beside the output, which would double the memory.
            // It stops only at the end of the capacity.
            plain.try_reserve_exact(room)?;
            plain.shrink_to(room);
            let found = zstd::bulk::Decompressor::new()?.decompress_to_buffer(packed, plain);
            found.map_err(|error| io::Error::other(format!("{WRONG_SIZE} ({error})")))? == size
        } else {
            let found = self
                .decoder(&mut packed)
                .take(room as u64)
                .read_to_end(plain)?;
            found == size && packed.is_empty()
        };
        match is_whole {
            true => Ok(()),
            false => Err(io::Error::other(WRONG_SIZE)),
        }
    }

    /// The length of the one frame at the start of `packed`, which expands to `size` bytes.
    pub fn packed_size(self, packed: &[u8], size: usize) -> io::Result<usize> {
        if self == Self::Zstd {
            return zstd_safe::find_frame_compressed_size(packed)
                .map_err(|code| io::Error::other(zstd_safe::get_error_name(code)));
        }
        let mut rest = packed;
        io::copy(
            &mut self.decoder(&mut rest).take(size as u64 + 1),
            &mut io::sink(),
        )?;
        Ok(packed.len() - rest.len())
    }

    /// Appends `plain` to `output` as one zlib or zstd frame. zstd finds matches up to 128 MiB apart.
    pub fn pack_at_level(self, level: u32, plain: &[u8], output: &mut Vec<u8>) -> io::Result<()> {
        match self {
            Self::Zlib => {
                let mut zlib = flate2::write::ZlibEncoder::new(output, Compression::new(level));
                zlib.write_all(plain)?;
                zlib.finish().map(drop)
            }
            Self::Zstd => {
                let mut zstd = zstd::bulk::Compressor::new(level as i32)?;
                zstd.set_parameter(CParameter::EnableLongDistanceMatching(true))?;
                zstd.set_parameter(CParameter::WindowLog(27))?;
                output.try_reserve_exact(zstd_safe::compress_bound(plain.len()))?;
                let mut end = io::Cursor::new(output);
                end.set_position(end.get_ref().len() as u64);
                zstd.compress_to_buffer(plain, &mut end).map(drop)
            }
            _ => Err(ErrorKind::Unsupported.into()),
        }
    }

    /// Compresses the `size` bytes that `fill` writes, with the options of the stream `like`.
    pub fn encode(
        self,
        like: &[u8],
        size: u64,
        output: &mut dyn Write,
        fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> io::Result<()> {
        use flate2::write::{DeflateEncoder, ZlibEncoder};
        use liblzma::write::XzEncoder;
        macro_rules! finished {
            ($encoder:expr) => {{
                let mut encoder = $encoder;
                fill(&mut encoder)?;
                encoder.finish().map(drop)
            }};
        }
        match self {
            Self::Stored => fill(output),
            Self::Deflate => finished!(DeflateEncoder::new(output, DEFLATE_LEVEL)),
            Self::Zlib => finished!(ZlibEncoder::new(output, DEFLATE_LEVEL)),
            Self::Gzip => finished!(gzip_header(like).write(output, DEFLATE_LEVEL)),
            Self::Zstd => {
                let mut zstd = zstd::Encoder::new(output, zstd::DEFAULT_COMPRESSION_LEVEL)?;
                // Some readers insist on a stated size.
                zstd.set_pledged_src_size(Some(size))?;
                zstd.include_checksum(like.get(4).is_some_and(|flags| flags & 4 != 0))?;
                finished!(zstd)
            }
            Self::Xz => {
                let check = match like.get(7) {
                    Some(0) => Check::None,
                    Some(1) => Check::Crc32,
                    Some(10) => Check::Sha256,
                    _ => Check::Crc64,
                };
                let stream = Stream::new_easy_encoder(PRESET_DEFAULT, check)?;
                finished!(XzEncoder::new_stream(output, stream))
            }
            Self::Lzma => {
                let stream = Stream::new_lzma_encoder(&LzmaOptions::new_preset(PRESET_DEFAULT)?)?;
                finished!(XzEncoder::new_stream(output, stream))
            }
            Self::Bzip2 => {
                let digit = like.get(3).map_or(b'9', |digit| *digit.clamp(&b'1', &b'9'));
                let level = bzip2::Compression::new((digit - b'0').into());
                finished!(bzip2::write::BzEncoder::new(output, level))
            }
        }
    }

    /// [`Self::encode`], from memory to memory.
    pub fn pack(self, like: &[u8], plain: &[u8]) -> io::Result<Vec<u8>> {
        let mut output = Vec::new();
        self.encode(like, plain.len() as u64, &mut output, |to| {
            to.write_all(plain)
        })?;
        Ok(output)
    }
}

fn is_skippable_frame(head: &[u8]) -> bool {
    matches!(head, [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..])
}

/// The name, time, system and comment of `like`. Its extra field indexes the old bytes.
fn gzip_header(like: &[u8]) -> flate2::GzBuilder {
    let mut builder = flate2::GzBuilder::new();
    if let Some(old) = GzDecoder::new(like).header() {
        builder = builder
            .mtime(old.mtime())
            .operating_system(old.operating_system());
        if let Some(name) = old.filename() {
            builder = builder.filename(name);
        }
        if let Some(comment) = old.comment() {
            builder = builder.comment(comment);
        }
    }
    builder
}

type PackedInput<'a> = &'a mut dyn BufRead;

/// The plain bytes of a stream. Frames that follow one another count as one stream.
pub struct Decoder<'a> {
    codec: Codec,
    state: DecoderState<'a>,
    frames: usize,
    /// Whether zstd passed over a frame that holds other data than the stream's own.
    pub has_skippable_frame: bool,
}

enum DecoderState<'a> {
    Before(PackedInput<'a>),
    Stored(PackedInput<'a>),
    Deflate(DeflateDecoder<PackedInput<'a>>),
    Zlib(ZlibDecoder<PackedInput<'a>>),
    Gzip(Box<GzDecoder<PackedInput<'a>>>),
    Zstd(zstd::Decoder<'static, PackedInput<'a>>),
    Xz(liblzma::bufread::XzDecoder<PackedInput<'a>>),
    Bzip2(bzip2::bufread::BzDecoder<PackedInput<'a>>),
    Ended,
}

impl<'a> Decoder<'a> {
    /// Starts on the next frame, if one follows.
    fn next_frame(&mut self, input: PackedInput<'a>) -> io::Result<DecoderState<'a>> {
        let head = input.fill_buf()?;
        // The buffer may end within the magic number.
        let starts = |magic: &[u8]| head.iter().zip(magic).all(|(a, b)| a == b);
        let is_skippable = self.codec == Codec::Zstd
            && head
                .first()
                .is_some_and(|first| first >> 4 == 5 && starts(&[*first, 0x2a, 0x4d, 0x18]));
        let follows = match self.codec {
            Codec::Gzip => starts(GZIP_MAGIC),
            Codec::Zstd => starts(ZSTD_MAGIC) || is_skippable,
            Codec::Xz => starts(XZ_MAGIC),
            Codec::Bzip2 => starts(BZIP2_MAGIC),
            _ => false,
        };
        if self.frames > 0 && (head.is_empty() || !follows) {
            return Ok(DecoderState::Ended);
        }
        self.frames += 1;
        self.has_skippable_frame |= is_skippable;
        let xz = |input, stream| {
            DecoderState::Xz(liblzma::bufread::XzDecoder::new_stream(input, stream))
        };
        Ok(match self.codec {
            Codec::Stored => DecoderState::Stored(input),
            Codec::Deflate => DecoderState::Deflate(DeflateDecoder::new(input)),
            Codec::Zlib => DecoderState::Zlib(ZlibDecoder::new(input)),
            Codec::Gzip => DecoderState::Gzip(Box::new(GzDecoder::new(input))),
            Codec::Zstd => {
                let mut zstd = zstd::Decoder::with_buffer(input)?.single_frame();
                zstd.window_log_max(ZSTD_WINDOW_LOG)?;
                DecoderState::Zstd(zstd)
            }
            Codec::Xz => xz(input, Stream::new_stream_decoder(u64::MAX, 0)?),
            Codec::Lzma => xz(input, Stream::new_lzma_decoder(u64::MAX)?),
            Codec::Bzip2 => DecoderState::Bzip2(bzip2::bufread::BzDecoder::new(input)),
        })
    }
}

impl Read for Decoder<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let count = match &mut self.state {
                DecoderState::Before(_) | DecoderState::Ended => 0,
                DecoderState::Stored(frame) => frame.read(buffer)?,
                DecoderState::Deflate(frame) => frame.read(buffer)?,
                DecoderState::Zlib(frame) => frame.read(buffer)?,
                DecoderState::Gzip(frame) => frame.read(buffer)?,
                DecoderState::Zstd(frame) => frame.read(buffer)?,
                DecoderState::Xz(frame) => frame.read(buffer)?,
                DecoderState::Bzip2(frame) => frame.read(buffer)?,
            };
            if count > 0 || buffer.is_empty() {
                return Ok(count);
            }
            let input = match std::mem::replace(&mut self.state, DecoderState::Ended) {
                DecoderState::Before(input) => input,
                DecoderState::Gzip(frame) => frame.into_inner(),
                DecoderState::Zstd(frame) => frame.finish(),
                DecoderState::Xz(frame) => frame.into_inner(),
                DecoderState::Bzip2(frame) => frame.into_inner(),
                _ => return Ok(0),
            };
            self.state = self.next_frame(input)?;
        }
    }
}

/// Whether a decoder gave up for want of memory, a dictionary or a filter. The data may be sound.
pub fn is_unsupported(error: &io::Error) -> bool {
    use liblzma::stream::Error::{Mem, Options};
    // The zstd crate passes on only the text of an error.
    const ZSTD: [&str; 3] = [
        "Dictionary mismatch",
        "Allocation error",
        "Frame requires too",
    ];
    let xz = error.get_ref().and_then(|inner| inner.downcast_ref());
    let text = error.to_string();
    error.kind() == ErrorKind::OutOfMemory
        || matches!(xz, Some(Mem | Options))
        || ZSTD.iter().any(|start| text.starts_with(start))
}
