//! The programs in the running kernel. Every call here only reads.

use std::io::{self, ErrorKind};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::sync::Arc;

use heatline_base::{Cursor, Endian, FxHashMap, text_until_nul};
use heatline_btf::{Btf, TypeId};

use crate::info::Stride;
use crate::{Array, Map, Program, ProgramInfo, kinds};

const NATIVE: Endian = if cfg!(target_endian = "big") { Endian::Big } else { Endian::Little };

#[derive(Clone, Copy)]
enum Command {
    NextProgramId = 11,
    OpenProgram = 13,
    OpenMap = 14,
    Describe = 15,
    OpenBtf = 19,
}

/// All loaded programs, by id. The kernel refuses this to anyone without `CAP_SYS_ADMIN`.
pub fn programs() -> io::Result<Vec<Program>> {
    let (mut programs, mut objects, mut id) = (Vec::new(), BtfObjects::default(), 0);
    loop {
        let mut attr = [id, 0, 0, 0];
        // SAFETY: this command takes no pointers.
        if unless_gone(unsafe { bpf(Command::NextProgramId, &mut attr) })?.is_none() {
            return Ok(programs);
        }
        id = attr[1];
        if let Some(handle) = unless_gone(open(Command::OpenProgram, id))? {
            programs.push(program(&handle, &mut objects)?);
        }
    }
}

fn program(handle: &OwnedFd, objects: &mut BtfObjects) -> io::Result<Program> {
    // The first call gives the arrays' sizes, and the second fills them.
    let counts: [u8; ProgramInfo::SIZE] = describe_plainly(handle)?;
    let counts = ProgramInfo::new(Cursor::new(&counts, NATIVE), |_| Cursor::default());
    let mut arrays = Array::ALL.map(|array| vec![0; counts.byte_length(array) as usize]);
    let mut info = [0; ProgramInfo::SIZE];
    for (array, buffer) in Array::ALL.iter().zip(&mut arrays).filter(|(_, it)| !it.is_empty()) {
        let fields = array.fields();
        put(&mut info, fields.pointer, &(buffer.as_mut_ptr() as u64).to_ne_bytes());
        put(&mut info, fields.count, &counts.u32(fields.count).to_ne_bytes());
        if let Stride::At(at) = fields.stride {
            put(&mut info, at, &counts.u32(at).to_ne_bytes());
        }
    }
    // SAFETY: each pointer is to a buffer of the size that its count and stride state.
    unsafe { describe(handle, &mut info) }?;
    let filled = ProgramInfo::new(Cursor::new(&info, NATIVE), |_| Cursor::default());
    // The kernel clears the pointer to an array that it withholds.
    let info = ProgramInfo::new(Cursor::new(&info, NATIVE), |array| {
        match filled.u64(array.fields().pointer) {
            0 => Cursor::default(),
            _ => Cursor::new(&arrays[array as usize], NATIVE),
        }
    });

    let mut program = info.program(objects.get(info.btf_id().unwrap_or(0))?);
    for id in info.elements(Array::MapIds, |mut it| it.u32()) {
        if let Some(handle) = unless_gone(open(Command::OpenMap, id))? {
            program.maps.push(map(&handle, objects)?);
        }
    }
    if let Some(loaded) = &mut program.loaded {
        loaded.locked_memory = locked_memory(handle);
    }
    Ok(program)
}

/// From `struct bpf_map_info`.
fn map(handle: &OwnedFd, objects: &mut BtfObjects) -> io::Result<Map> {
    let info: [u8; 80] = describe_plainly(handle)?;
    let word = |at| word_at(&info, at);
    Ok(Map {
        kind: kinds::map(word(0)),
        id: Some(word(4)),
        key_size: Some(word(8).into()),
        value_size: Some(word(12).into()),
        max_entries: Some(word(16)),
        name: text_until_nul(&info[24..40]).into_owned(),
        btf: objects.get(word(64))?,
        key: Some(TypeId(word(68))),
        value: Some(TypeId(word(72))),
    })
}

fn locked_memory(handle: &OwnedFd) -> Option<u64> {
    let facts =
        std::fs::read_to_string(format!("/proc/self/fdinfo/{}", handle.as_raw_fd())).ok()?;
    facts.lines().find_map(|line| line.strip_prefix("memlock:")?.trim().parse().ok())
}

#[derive(Default)]
struct BtfObjects(FxHashMap<u32, Option<Arc<Btf>>>);

impl BtfObjects {
    fn get(&mut self, id: u32) -> io::Result<Option<Arc<Btf>>> {
        if id != 0 && !self.0.contains_key(&id) {
            let bytes = unless_gone(open(Command::OpenBtf, id).and_then(|it| btf_bytes(&it)))?;
            self.0.insert(id, bytes.and_then(|it| Btf::parse(it.into()).ok()).map(Arc::new));
        }
        Ok(self.0.get(&id).cloned().flatten())
    }
}

/// Through `struct bpf_btf_info`, which starts with a pointer and a size.
fn btf_bytes(handle: &OwnedFd) -> io::Result<Vec<u8>> {
    let mut info: [u8; 16] = describe_plainly(handle)?;
    let mut bytes = vec![0; word_at(&info, 8) as usize];
    put(&mut info, 0, &(bytes.as_mut_ptr() as u64).to_ne_bytes());
    // SAFETY: the pointer is to a buffer of the size that follows it.
    unsafe { describe(handle, &mut info) }?;
    Ok(bytes)
}

fn word_at(info: &[u8], at: usize) -> u32 {
    Cursor::new(&info[at..], NATIVE).u32().unwrap_or(0)
}

fn put(info: &mut [u8], at: usize, value: &[u8]) {
    info[at..][..value.len()].copy_from_slice(value);
}

/// Anything may be unloaded between two calls.
fn unless_gone<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

fn open(command: Command, id: u32) -> io::Result<OwnedFd> {
    // SAFETY: these commands take no pointers, and return a descriptor that nothing else owns.
    unsafe { Ok(OwnedFd::from_raw_fd(bpf(command, &mut [id, 0, 0, 0])?)) }
}

fn describe_plainly<const SIZE: usize>(handle: &OwnedFd) -> io::Result<[u8; SIZE]> {
    let mut info = [0; SIZE];
    // SAFETY: all zeros holds no pointers.
    unsafe { describe(handle, &mut info) }?;
    Ok(info)
}

/// # Safety
///
/// The kernel writes through the pointers in `info`.
unsafe fn describe(handle: &OwnedFd, info: &mut [u8]) -> io::Result<()> {
    let pointer = (info.as_mut_ptr() as u64).to_ne_bytes();
    let (first, second) = (word_at(&pointer, 0), word_at(&pointer, 4));
    let mut attr = [handle.as_raw_fd() as u32, info.len() as u32, first, second];
    // SAFETY: `attr` states the true length of `info`, and the caller vouches for the rest.
    unsafe { bpf(Command::Describe, &mut attr) }.map(drop)
}

/// # Safety
///
/// The kernel writes through any pointer that `command` expects in `attr`.
unsafe fn bpf(command: Command, attr: &mut [u32; 4]) -> io::Result<i32> {
    #[cfg(target_os = "linux")]
    // SAFETY: the size is that of `attr`, and the caller vouches for its contents.
    match unsafe {
        libc::syscall(libc::SYS_bpf, command as i32, attr.as_mut_ptr(), size_of_val(attr))
    } {
        -1 => Err(io::Error::last_os_error()),
        result => Ok(result as i32),
    }
    #[cfg(not(target_os = "linux"))]
    Err(ErrorKind::Unsupported.into())
}
