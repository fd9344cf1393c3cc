//! Fat binaries, in which nvcc keeps a file's kernels as PTX and as machine code for each architecture.
//!
//! One is a header of 16 bytes and then its images, each with a header of its own. NVIDIA does not document the layout,
//! which has been the same since CUDA 5. Whatever does not fit it is taken to hold no image.

use std::collections::BTreeMap;
use std::io::Read;

use bytemuck::{Pod, Zeroable, bytes_of, try_pod_read_unaligned};
use object::{Object, ObjectSection, ObjectSymbol, SymbolIndex};

use super::program::Resources;

pub const HEADER_BYTES: usize = size_of::<Header>();

const MAGIC: u32 = 0xba55_ed50;
const PTX: u16 = 1;
const MACHINE_CODE: u16 = 2;
const LZ4: u64 = 0x2000;
const ZSTANDARD: u64 = 0x8000;

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Header {
    magic: u32,
    version: u16,
    header_bytes: u16,
    image_bytes: u64,
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct ImageHeader {
    kind: u16,
    version: u16,
    header_bytes: u32,
    padded_bytes: u64,
    compressed_bytes: u32,
    unknown: u32,
    /// Of the PTX language.
    minor: u16,
    major: u16,
    architecture: u32,
    name: [u32; 2],
    flags: u64,
    reserved: u64,
    uncompressed_bytes: u64,
}

/// It is only decompressed when it is needed, which most of a large library's kernels never are.
#[derive(Clone)]
pub struct Image {
    header: ImageHeader,
    bytes: Vec<u8>,
}

/// What the emulator needs of one file's kernels.
#[derive(Clone, Default)]
pub struct DeviceImages {
    /// That for the oldest architecture, which has the fewest special instructions.
    pub ptx: Option<Image>,
    /// That for the nearest architecture to it.
    machine_code: Option<Image>,
}

/// The length of the fat binary that starts with these bytes, if one does.
pub fn length(start: &[u8]) -> Option<u64> {
    let header = read::<Header>(start).filter(|header| header.magic == MAGIC)?;
    header.image_bytes.checked_add(header.header_bytes.into())
}

fn read<T: Pod>(bytes: &[u8]) -> Option<T> {
    try_pod_read_unaligned(bytes.get(..size_of::<T>())?).ok()
}

impl DeviceImages {
    pub fn of(fat_binary: &[u8]) -> Self {
        let mut rest =
            length(fat_binary).and_then(|end| fat_binary.get(HEADER_BYTES..end as usize)).unwrap_or_default();
        let images = Vec::from_iter(std::iter::from_fn(|| {
            let header = read::<ImageHeader>(rest).filter(|header| header.header_bytes > 0)?;
            let bytes;
            (bytes, rest) = rest.get(header.header_bytes as usize..)?.split_at_checked(header.padded_bytes as usize)?;
            Some((header, bytes))
        }));
        let nearest = |kind: u16, architecture: u32| {
            let of_kind = images.iter().filter(|(header, _)| header.kind == kind);
            let &(header, bytes) = of_kind.min_by_key(|(header, _)| header.architecture.abs_diff(architecture))?;
            Some(Image { header, bytes: bytes.into() })
        };
        let ptx = nearest(PTX, 0);
        Self { machine_code: ptx.as_ref().and_then(|ptx| nearest(MACHINE_CODE, ptx.architecture())), ptx }
    }

    /// `machine_code` is a cubin.
    pub fn new(ptx: &str, machine_code: Option<Vec<u8>>) -> Self {
        let after = |directive: &str| ptx.split_once(directive).and_then(|(_, rest)| rest.split_whitespace().next());
        let (major, minor) = after(".version").and_then(|version| version.split_once('.')).unwrap_or_default();
        let architecture = after(".target").unwrap_or_default().trim_matches(|c: char| !c.is_ascii_digit());
        let image = |kind, mut bytes: Vec<u8>| {
            bytes.resize((bytes.len() + 1).next_multiple_of(8), 0);
            let header = ImageHeader {
                kind,
                header_bytes: size_of::<ImageHeader>() as u32,
                padded_bytes: bytes.len() as u64,
                minor: minor.parse().unwrap_or_default(),
                major: major.parse().unwrap_or_default(),
                architecture: architecture.parse().unwrap_or_default(),
                ..ImageHeader::zeroed()
            };
            Image { header, bytes }
        };
        Self { ptx: Some(image(PTX, ptx.into())), machine_code: machine_code.map(|bytes| image(MACHINE_CODE, bytes)) }
    }

    pub fn to_fat_binary(&self) -> Vec<u8> {
        let images = self.ptx.iter().chain(&self.machine_code);
        let images = Vec::from_iter(images.flat_map(|it| [bytes_of(&it.header), &it.bytes])).concat();
        let header =
            Header { magic: MAGIC, version: 1, header_bytes: HEADER_BYTES as u16, image_bytes: images.len() as u64 };
        [bytes_of(&header), &images].concat()
    }

    /// By symbol, as ptxas recorded them in the machine code. Each record of that section is a format, an attribute, a
    /// length, and for those that matter here a symbol's index and a number.
    pub fn resources(&self) -> BTreeMap<String, Resources> {
        const WITH_LENGTH: u8 = 4;
        let mut all = BTreeMap::<String, Resources>::new();
        let cubin = self.machine_code.as_ref().and_then(Image::decompressed).unwrap_or_default();
        let Ok(file) = object::File::parse(cubin.as_slice()) else { return all };
        let mut rest = file.section_by_name(".nv.info").and_then(|section| section.data().ok()).unwrap_or_default();
        while let [format, attribute, low, high, after @ ..] = rest {
            let length = if *format == WITH_LENGTH { u16::from_le_bytes([*low, *high]).into() } else { 0 };
            let Some((record, next)) = after.split_at_checked(length) else { break };
            rest = next;
            let Some([symbol, value]) = read::<[u32; 2]>(record) else { continue };
            let Ok(name) = file.symbol_by_index(SymbolIndex(symbol as usize)).and_then(|it| it.name()) else {
                continue;
            };
            let resources = all.entry(name.into()).or_default();
            match attribute {
                0x11 => resources.frame_bytes = value,
                // With recursion the size is not known, and every bit is set.
                0x12 if value != u32::MAX => resources.stack_bytes = value,
                0x2f => resources.registers = value,
                _ => {}
            }
        }
        all
    }
}

impl Image {
    /// As in 75 for `sm_75`.
    pub fn architecture(&self) -> u32 {
        self.header.architecture
    }

    /// Of the toolkit that made this PTX. CUDA 12 came with PTX 8, and 13 with 9.
    pub fn cuda_major(&self) -> u32 {
        u32::from(self.header.major) + 4
    }

    /// `None` if it is damaged.
    pub fn text(&self) -> Option<String> {
        Some(String::from_utf8_lossy(&self.decompressed()?).trim_end_matches('\0').into())
    }

    fn decompressed(&self) -> Option<Vec<u8>> {
        let ImageHeader { flags, compressed_bytes, uncompressed_bytes, .. } = self.header;
        let compressed = self.bytes.get(..compressed_bytes as usize)?;
        if flags & LZ4 != 0 {
            lz4_flex::block::decompress(compressed, u32::try_from(uncompressed_bytes).ok()? as usize).ok()
        } else if flags & ZSTANDARD != 0 {
            let mut bytes = Vec::new();
            ruzstd::decoding::StreamingDecoder::new(compressed).ok()?.read_to_end(&mut bytes).ok()?;
            Some(bytes)
        } else {
            Some(self.bytes.clone())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ptx_comes_back_whole_and_a_damaged_binary_holds_none() {
        let ptx = ".version 8.4\n.target sm_90a\n.entry k() { ret; }\n";
        let fat_binary = DeviceImages::new(ptx, Some(vec![1, 2, 3])).to_fat_binary();
        let image = DeviceImages::of(&fat_binary).ptx.unwrap();
        assert_eq!((image.text().unwrap().as_str(), image.architecture(), image.cuda_major()), (ptx, 90, 12));
        assert!((0..fat_binary.len()).all(|end| DeviceImages::of(&fat_binary[..end]).ptx.is_none()));
    }
}
