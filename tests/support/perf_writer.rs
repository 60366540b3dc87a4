//! Writes perf.data for cases that no recorder at hand produces.

pub const IP: u64 = 1 << 0;
pub const TID: u64 = 1 << 1;
pub const TIME: u64 = 1 << 2;
pub const READ: u64 = 1 << 4;
pub const CALLCHAIN: u64 = 1 << 5;
pub const CPU: u64 = 1 << 7;
pub const PERIOD: u64 = 1 << 8;
pub const RAW: u64 = 1 << 10;
pub const BRANCH_STACK: u64 = 1 << 11;
pub const REGS_USER: u64 = 1 << 12;
pub const STACK_USER: u64 = 1 << 13;
pub const IDENTIFIER: u64 = 1 << 16;
/// The fields that every event here has.
pub const BASIC: u64 = IDENTIFIER | IP | TID | TIME | CPU | PERIOD;

pub const KERNEL: u16 = 1;
pub const USER: u16 = 2;
pub const EXACT: u16 = 1 << 14;
pub const KERNEL_CONTEXT: u64 = -128_i64 as u64;
pub const USER_CONTEXT: u64 = -512_i64 as u64;
pub const DEFERRED_CONTEXT: u64 = -640_i64 as u64;

/// Its id is its place in the list, counting from one.
#[derive(Clone, Default)]
pub struct Event {
    pub name: &'static str,
    pub kind: u32,
    pub config: u64,
    /// Besides [`BASIC`].
    pub fields: u64,
    pub read_format: u64,
    /// The attr's bit-fields, besides `sample_id_all`.
    pub flags: u64,
    pub branch_sample_type: u64,
    pub user_registers: u64,
}

impl Event {
    pub fn clock(fields: u64) -> Event {
        Event { name: "cpu-clock", kind: 1, fields, ..Event::default() }
    }
}

#[derive(Clone)]
pub struct Fields {
    pub bytes: Vec<u8>,
    big_endian: bool,
}

impl Fields {
    fn number(mut self, value: u64, size: usize) -> Fields {
        match self.big_endian {
            true => self.bytes.extend(&value.to_be_bytes()[8 - size..]),
            false => self.bytes.extend(&value.to_le_bytes()[..size]),
        }
        self
    }

    pub fn u16(self, value: u16) -> Fields {
        self.number(value.into(), 2)
    }

    pub fn u32(self, value: u32) -> Fields {
        self.number(value.into(), 4)
    }

    pub fn words(self, values: &[u64]) -> Fields {
        values.iter().fold(self, |fields, &value| fields.number(value, 8))
    }

    /// A count and then the values.
    pub fn list(self, values: &[u64]) -> Fields {
        self.words(&[values.len() as u64]).words(values)
    }

    pub fn raw(mut self, bytes: &[u8]) -> Fields {
        self.bytes.extend(bytes);
        self
    }

    /// NUL-terminated and padded to a multiple of eight.
    pub fn text(self, text: &str) -> Fields {
        self.raw(text.as_bytes()).raw(&[0; 8][text.len() % 8..])
    }
}

pub struct PerfWriter {
    events: Vec<Event>,
    records: Fields,
    /// Stamps the next record, and then goes up by one.
    pub time: u64,
    pub cpu: u32,
    pub event: u64,
    pub period: u64,
}

impl PerfWriter {
    pub fn new(events: &[Event]) -> PerfWriter {
        let records = Fields { bytes: Vec::new(), big_endian: false };
        PerfWriter { events: events.to_vec(), records, time: 1000, cpu: 0, event: 1, period: 1 }
    }

    pub fn big_endian(mut self) -> PerfWriter {
        self.records.big_endian = true;
        self
    }

    pub fn fields(&self) -> Fields {
        Fields { bytes: Vec::new(), big_endian: self.records.big_endian }
    }

    pub fn record(&mut self, kind: u32, misc: u16, body: Fields) {
        let header = self.fields().u32(kind).u16(misc).u16(body.bytes.len() as u16 + 8);
        self.records.bytes.extend(header.raw(&body.bytes).bytes);
        self.time += 1;
    }

    /// Bytes that follow a record without counting in its size, as a hardware trace does.
    pub fn payload(&mut self, bytes: &[u8]) {
        self.records.bytes.extend(bytes);
    }

    /// A record from the kernel other than a sample.
    pub fn side_band(&mut self, kind: u32, misc: u16, pid: u32, body: Fields) {
        self.record(
            kind,
            misc,
            body.u32(pid).u32(pid).words(&[self.time]).u32(self.cpu).u32(0).words(&[self.event]),
        );
    }

    pub fn mmap(&mut self, pid: u32, range: std::ops::Range<u64>, offset: u64, path: &str) {
        let body =
            self.fields().u32(pid).u32(pid).words(&[range.start, range.end - range.start, offset]);
        self.side_band(1, if pid == u32::MAX { KERNEL } else { USER }, pid, body.text(path));
    }

    pub fn comm(&mut self, pid: u32, name: &str, is_exec: bool) {
        self.side_band(
            3,
            u16::from(is_exec) << 13,
            pid,
            self.fields().u32(pid).u32(pid).text(name),
        );
    }

    pub fn fork(&mut self, parent: u32, child: u32) {
        self.side_band(
            7,
            0,
            child,
            self.fields().u32(child).u32(parent).u32(child).u32(parent).words(&[self.time]),
        );
    }

    pub fn sample(&mut self, pid: u32, misc: u16, ip: u64) {
        self.sample_with(pid, misc, ip, |fields| fields);
    }

    /// `rest` adds the fields after the period.
    pub fn sample_with(
        &mut self,
        pid: u32,
        misc: u16,
        ip: u64,
        rest: impl FnOnce(Fields) -> Fields,
    ) {
        let who = self.fields().words(&[self.event, ip]).u32(pid).u32(pid);
        self.record(
            9,
            misc,
            rest(who.words(&[self.time]).u32(self.cpu).u32(0).words(&[self.period])),
        );
    }

    /// The records so far, as a file of a `--threads` folder holds them.
    pub fn records(&self) -> &[u8] {
        &self.records.bytes
    }

    /// Packs the records so far into one zstd stream, in records of the older kind 81 or the newer 83.
    pub fn compressed(mut self, kind: u32) -> PerfWriter {
        let packed = zstd::encode_all(&*std::mem::take(&mut self.records.bytes), 1).unwrap();
        for part in packed.chunks(0xff00) {
            let padding = &[0; 8][..part.len().wrapping_neg() % 8];
            let body = match kind {
                81 => self.fields().raw(part),
                _ => self.fields().words(&[part.len() as u64]).raw(part).raw(padding),
            };
            self.record(kind, 0, body);
        }
        self
    }

    fn attr(&self, event: &Event) -> Fields {
        let sample_id_all = 1_u64 << 18;
        let flags = sample_id_all | event.flags;
        let flags = if self.records.big_endian { flags.reverse_bits() } else { flags };
        let start = [event.config, 1, BASIC | event.fields, event.read_format, flags, 0, 0, 0];
        self.fields().u32(event.kind).u32(96).words(&start).words(&[
            event.branch_sample_type,
            event.user_registers,
            0,
        ])
    }

    /// The whole file, with the events' names as its one feature.
    pub fn finish(&self) -> Vec<u8> {
        const HEADER: u64 = 104;
        let count = self.events.len() as u64;
        let (attrs_at, attr_size) = (HEADER + 8 * count, 96 + 16);
        let (data_at, data_size) = (attrs_at + attr_size * count, self.records.bytes.len() as u64);
        let features = if self.records.big_endian { 1 << 12 << 32 } else { 1 << 12 };
        let magic = u64::from_le_bytes(*b"PERFILE2");
        let mut file =
            self.fields().words(&[magic, HEADER, attr_size, attrs_at, attr_size * count]);
        file = file
            .words(&[data_at, data_size, 0, 0, features, 0, 0, 0])
            .words(&(1..=count).collect::<Vec<_>>());
        let mut names = self.fields().u32(count as u32).u32(96);
        for (event, id) in self.events.iter().zip(1..) {
            let (attr, name) = (self.attr(event).bytes, self.fields().text(event.name).bytes);
            file = file.raw(&attr).words(&[HEADER + 8 * (id - 1), 8]);
            names = names.raw(&attr).u32(1).u32(name.len() as u32).raw(&name).words(&[id]);
        }
        let table = [data_at + data_size + 16, names.bytes.len() as u64];
        file.raw(&self.records.bytes).words(&table).raw(&names.bytes).bytes
    }

    /// The same as `perf record -o -` writes it, less the events' names.
    pub fn finish_as_pipe(&self) -> Vec<u8> {
        let mut pipe = self.fields().words(&[u64::from_le_bytes(*b"PERFILE2"), 16]);
        for (event, id) in self.events.iter().zip(1..) {
            pipe = pipe.u32(64).u16(0).u16(8 + 96 + 8).raw(&self.attr(event).bytes).words(&[id]);
        }
        pipe.raw(&self.records.bytes).bytes
    }

    /// A scratch folder that holds this recording as `perf.data`.
    pub fn save(&self) -> tempfile::TempDir {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("perf.data"), self.finish()).unwrap();
        folder
    }
}
