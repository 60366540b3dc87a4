//! The container: what all versions have in common.

mod blocks;
mod codec;
mod fetch;
mod options;
mod pages;
mod records;
mod salvage;
mod version6;
mod version7;

use heatline_base::{Bytes, Cursor, Endian};

use self::codec::Codec;
pub use self::codec::Packed;
pub use self::fetch::ReadAt;
use self::options::Options;
pub use self::pages::Lost;
pub use self::records::{Record, Records};
use crate::{Error, Kernel, Layout, Symbols, Warning};

pub const MAGIC: &[u8] = b"\x17\x08\x44tracing";

const INSTANCE_LIMIT: usize = 256;
/// In bytes, of one page for each CPU of each instance. All of them are read at once.
const OPEN_PAGES_LIMIT: u64 = 64 << 20;

#[derive(Debug)]
pub struct TraceDat {
    pub kernel: Kernel,
    /// The kernel's BTF, which trace-cmd 3.4 and later store in version 7.
    pub btf: Option<Packed>,
    /// The top-level buffer comes first, and has an empty name.
    pub instances: Vec<Instance>,
    /// What a latency tracer printed, in a file that holds that in place of events.
    pub latency_text: Option<Bytes>,
    warnings: Vec<Warning>,
    options: Options,
}

/// A set of ring buffers, one for each CPU.
#[derive(Debug, Default)]
pub struct Instance {
    pub name: String,
    /// For a persistent buffer whose events are from before the last reboot.
    pub earlier_kernel: Option<Kernel>,
    clock: Option<String>,
    page_size: u32,
    codec: Option<Codec>,
    cpus: Vec<CpuData>,
}

impl Instance {
    fn busy_cpus(&self) -> impl Iterator<Item = CpuData> {
        self.cpus.iter().copied().filter(|data| data.size > 0)
    }
}

/// Where one CPU's pages are in the file.
#[derive(Clone, Copy, Debug)]
struct CpuData {
    cpu: u32,
    offset: u64,
    size: u64,
}

impl TraceDat {
    pub fn parse(bytes: &Bytes) -> Result<TraceDat, Error> {
        let (preamble, rest) = Preamble::read(bytes)?;
        let mut trace = match preamble.version {
            b"6" => version6::read(&preamble, bytes, rest)?,
            b"7" => version7::read(&preamble, bytes, rest)?,
            other => return Err(Error::Version(String::from_utf8_lossy(other).into())),
        };
        if !trace.instances.iter().all(|it| it.cpus.is_empty() || is_page_size(it.page_size)) {
            return Err(Error::Damaged("page size"));
        }
        let pages =
            |it: &Instance| it.busy_cpus().count() as u64 * u64::from(it.page_size.max(4096));
        if trace.instances.len() > INSTANCE_LIMIT
            || trace.instances.iter().map(pages).sum::<u64>() > OPEN_PAGES_LIMIT
        {
            return Err(Error::TooManyBuffers);
        }
        if trace.instances.iter().all(|it| !it.name.is_empty()) {
            trace.instances.push(Instance::default());
        }
        trace.instances.sort_by_key(|it| !it.name.is_empty());
        trace.warnings.extend(trace.options.has_host_offsets.then_some(Warning::GuestClock));
        Ok(trace)
    }

    /// What is wrong outside the events. It waits for the symbols.
    pub fn warnings(&self) -> impl Iterator<Item = &Warning> {
        let symbols = self.kernel.symbols.are_damaged.then_some(&Warning::BadSection("symbol"));
        self.warnings.iter().chain(symbols)
    }

    /// What the addresses and thread ids in an instance's events refer to.
    #[inline]
    pub fn kernel_of(&self, instance: usize) -> &Kernel {
        self.instances[instance].earlier_kernel.as_ref().unwrap_or(&self.kernel)
    }

    /// Puts the symbols of the traced boot in place of the recorded ones.
    pub fn replace_symbols(&mut self, text: &Bytes) {
        let earlier = self.instances.iter_mut().filter_map(|it| it.earlier_kernel.as_mut());
        earlier.chain([&mut self.kernel]).for_each(|it| it.set_symbols(Symbols::new(text.clone())));
    }

    pub fn cpu_count(&self) -> u32 {
        let seen = self.instances.iter().flat_map(|it| &it.cpus).map(|it| it.cpu.saturating_add(1));
        self.options.cpu_count.or(seen.max()).unwrap_or(0)
    }

    /// The kernel's release, as `uname -r` printed it.
    pub fn release(&self) -> Option<&str> {
        self.options.uname.as_ref()?.split(' ').nth(2)
    }

    /// The architecture, as `uname -m` printed it.
    pub fn machine(&self) -> Option<&str> {
        self.options.uname.as_ref()?.split(' ').nth(3)
    }

    /// Whether an instance's times are nanoseconds, rather than a count of something else.
    pub fn counts_nanoseconds(&self, instance: &Instance) -> bool {
        let clock = instance.clock.as_ref().or(self.options.clock.as_ref());
        self.options.scale.is_some()
            || !matches!(
                clock.map(String::as_str),
                Some("counter" | "uptime" | "x86-tsc" | "ppc-tb")
            )
    }
}

fn is_page_size(size: u32) -> bool {
    (64..=1 << 24).contains(&size)
}

pub(crate) struct Preamble<'a> {
    version: &'a [u8],
    pub(crate) layout: Layout,
    page_size: u32,
}

impl<'a> Preamble<'a> {
    pub(crate) fn read(bytes: &'a [u8]) -> Result<(Preamble<'a>, Cursor<'a>), Error> {
        let foreign = if bytes.is_empty() { Error::Empty } else { Error::Foreign };
        let mut rest = Cursor::new(bytes.strip_prefix(MAGIC).ok_or(foreign)?, Endian::Little);
        let mut read = || {
            let version = rest.c_string().filter(|version| version.len() < 8)?;
            let endian = if rest.u8()? == 0 { Endian::Little } else { Endian::Big };
            let word = rest.u8().filter(|word| matches!(word, 4 | 8))?;
            let mut rest = Cursor::new(rest.rest(), endian);
            let page_size = rest.u32().filter(|&size| is_page_size(size))?;
            Some((Preamble { version, layout: Layout { endian, word }, page_size }, rest))
        };
        read().ok_or(Error::Damaged("header"))
    }
}
