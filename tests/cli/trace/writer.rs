//! Writes small traces of the kinds that no machine at hand records.

use std::path::Path;

const PAGE: usize = 4096;
const FIRST_FUNCTION: u64 = 0xc000_1000;

/// The functions of `shapes.c`, and a clone.
pub(super) const FUNCTIONS: [&str; 8] = [
    "scalars",
    "enums",
    "callback",
    "by_value",
    "spilled",
    "large_result",
    "pointer_result",
    "scalars.isra.0",
];

pub(super) fn address(function: &str) -> u64 {
    FIRST_FUNCTION + 0x100 * FUNCTIONS.iter().position(|&it| it == function).unwrap() as u64
}

#[derive(Clone)]
pub(super) struct TraceWriter {
    pub(super) version: u8,
    pub(super) machine: &'static str,
    pub(super) symbols: String,
    pub(super) btf: Vec<u8>,
    /// Whether the writer was stopped just before it would note where the last CPU's data is.
    pub(super) is_unfinished: bool,
    /// These three are for version 7 only.
    pub(super) is_compressed: bool,
    pub(super) clock: &'static str,
    /// A persistent buffer's `last_boot_info`, and `/proc/modules`.
    pub(super) earlier_boot: Option<(&'static str, &'static str)>,
    /// Of the events that are written next.
    pub(super) tid: u64,
    pub(super) cpu: usize,
    is_big: bool,
    word: usize,
    /// For each CPU, each page's time, flags and records.
    cpus: [Vec<(u64, u64, Vec<u8>)>; 2],
}

impl TraceWriter {
    pub(super) fn new(is_big: bool, word: usize) -> TraceWriter {
        let line = |name: &&str| format!("{:01$x} T {name}\n", address(name), 2 * word);
        let symbols = FUNCTIONS.iter().map(line).collect::<String>()
            + &format!("{:01$x} T _etext\n", 0xd000_0000u32, 2 * word);
        TraceWriter {
            version: 7,
            machine: "x86_64",
            symbols,
            btf: Vec::new(),
            is_unfinished: false,
            is_compressed: false,
            clock: "local",
            earlier_boot: None,
            tid: 7,
            cpu: 0,
            is_big,
            word,
            cpus: Default::default(),
        }
    }

    fn number(&self, value: u64, size: usize) -> Vec<u8> {
        if self.is_big {
            value.to_be_bytes()[8 - size..].into()
        } else {
            value.to_le_bytes()[..size].into()
        }
    }

    fn sized(&self, width: usize, bytes: impl AsRef<[u8]>) -> Vec<u8> {
        [&self.number(bytes.as_ref().len() as u64, width), bytes.as_ref()].concat()
    }

    pub(super) fn page(&mut self, time: u64) -> &mut Self {
        self.cpus[self.cpu].push((time, 0, Vec::new()));
        self
    }

    /// A page that says how many events were dropped before it.
    pub(super) fn page_after_loss(&mut self, time: u64, count: u64) -> &mut Self {
        self.cpus[self.cpu].push((time, count, Vec::new()));
        self
    }

    /// A ring-buffer record of any type. `words` follow its header.
    pub(super) fn record(&mut self, kind: u64, delta: u64, words: &[u64]) -> &mut Self {
        let header = if self.is_big { kind << 27 | delta } else { delta << 5 | kind };
        let bytes: Vec<u8> =
            [header].iter().chain(words).flat_map(|&it| self.number(it, 4)).collect();
        self.cpus[self.cpu].last_mut().unwrap().2.extend(bytes);
        self
    }

    fn event(&mut self, delta: u64, id: u64, body: Vec<u8>) -> &mut Self {
        let mut bytes = [self.number(id, 2), vec![0, 0], self.number(self.tid, 4), body].concat();
        bytes.resize(bytes.len().next_multiple_of(4), 0);
        match bytes.len() as u64 {
            length @ ..=112 => self.record(length / 4, delta, &[]),
            length => self.record(0, delta, &[length + 4]),
        };
        self.cpus[self.cpu].last_mut().unwrap().2.extend(bytes);
        self
    }

    fn longs(&self, values: &[u64]) -> Vec<u8> {
        values.iter().flat_map(|&value| self.number(value, self.word)).collect()
    }

    pub(super) fn marker(&mut self, delta: u64, text: &str) -> &mut Self {
        self.event(delta, 5, [text.as_bytes(), b"\n\0"].concat())
    }

    pub(super) fn stack(&mut self, callers: &[u64]) -> &mut Self {
        self.event(0, 4, self.longs(callers))
    }

    /// Registers that are not given hold junk.
    pub(super) fn enter(
        &mut self,
        delta: u64,
        function: u64,
        depth: u64,
        registers: &[u64],
    ) -> &mut Self {
        let registers = &[registers, &[0xbad; 6]].concat()[..6];
        self.event(delta, 11, [self.longs(&[function, depth]), self.longs(registers)].concat())
    }

    pub(super) fn exit(
        &mut self,
        delta: u64,
        function: u64,
        depth: u64,
        duration: u64,
        result: u64,
    ) -> &mut Self {
        let times = [self.number(0, 8), self.number(duration, 8)].concat();
        self.event(delta, 10, [times, self.longs(&[function, depth, result])].concat())
    }

    pub(super) fn call(&mut self, function: &str, registers: &[u64], result: u64) -> &mut Self {
        self.enter(1000, address(function), 0, registers).exit(
            1000,
            address(function),
            0,
            1000,
            result,
        )
    }

    fn formats(&self) -> Vec<u8> {
        let word = self.word;
        let format = |name, id, fields: &[(&str, usize)], print| {
            let mut offset = 8;
            let mut text = format!("name: {name}\nID: {id}\nformat:\n");
            for (declaration, size) in fields {
                text +=
                    &format!("\tfield:{declaration};\toffset:{offset};\tsize:{size};\tsigned:0;\n");
                offset += size;
            }
            self.sized(8, format!("{text}\nprint fmt: {print}\n"))
        };
        let (function, depth) = (("unsigned long func", word), ("unsigned long depth", word));
        let exit = [
            ("u64 calltime", 8),
            ("u64 rettime", 8),
            function,
            depth,
            ("unsigned long retval", word),
        ];
        [
            self.number(4, 4),
            format("kernel_stack", 4, &[("unsigned long caller[]", 0)], r#""""#),
            format("print", 5, &[("char buf[]", 0)], r#""%s", REC->buf"#),
            format(
                "funcgraph_entry",
                11,
                &[function, depth, ("unsigned long args[]", 0)],
                r#""--> %ps", REC->func"#,
            ),
            format("funcgraph_exit", 10, &exit, r#""<-- %ps", REC->func"#),
        ]
        .concat()
    }

    /// The parts that both versions have, by the ids of version 7's sections.
    fn parts(&self) -> [(u64, Vec<u8>); 6] {
        let commit =
            format!("\tfield: local_t commit;\toffset:8;\tsize:{};\tsigned:1;\n", self.word);
        let headers = [
            b"header_page\0".into(),
            self.sized(8, commit),
            b"header_event\0".into(),
            self.sized(8, ""),
        ];
        [
            (16, headers.concat()),
            (17, self.formats()),
            (18, self.number(0, 4)),
            (19, self.sized(4, &self.symbols)),
            (20, self.sized(4, "")),
            (21, self.sized(8, "7 worker\n8 esc\x1b[2J\n")),
        ]
    }

    /// Appends each CPU's pages, and returns their offsets and sizes as they are stored.
    fn append_pages(&self, file: &mut Vec<u8>) -> Vec<Vec<u8>> {
        let page = |(time, lost, records): &(u64, u64, Vec<u8>)| {
            let commit = records.len() as u64 | if *lost > 0 { 3 << 30 } else { 0 };
            let head = [self.number(*time, 8), self.longs(&[commit])].concat();
            let mut page = [head, records.clone(), self.longs(&[*lost])].concat();
            assert!(page.len() <= PAGE);
            page.resize(PAGE, 0);
            if !self.is_compressed {
                return page;
            }
            let packed = zstd::bulk::compress(&page, 1).unwrap();
            [self.number(packed.len() as u64, 4), self.number(PAGE as u64, 4), packed].concat()
        };
        let cpu = |(cpu, pages): (usize, &Vec<_>)| {
            file.resize(file.len().next_multiple_of(PAGE), 0);
            let (start, is_open) = (file.len(), self.is_unfinished && cpu == 1);
            if self.is_compressed && !pages.is_empty() {
                file.extend(self.number(if is_open { 0 } else { pages.len() as u64 }, 4));
            }
            file.extend(pages.iter().flat_map(page));
            let place = if is_open { [0, 0] } else { [start, file.len() - start] };
            place.map(|it| self.number(it as u64, 8)).concat()
        };
        self.cpus.iter().enumerate().map(cpu).collect()
    }

    pub(super) fn finish(&self) -> Vec<u8> {
        let mut file = b"\x17\x08\x44tracing".to_vec();
        file.extend([b'0' + self.version, 0, self.is_big.into(), self.word as u8]);
        file.extend(self.number(PAGE as u64, 4));
        let option = |id, body: Vec<u8>| [self.number(id, 2), self.sized(4, body)].concat();
        let mut options = option(5, format!("Linux box 6.1 {}\0", self.machine).into());
        if self.version == 6 {
            file.extend(self.parts().into_iter().flat_map(|(_, part)| part));
            file.extend(
                [&self.number(2, 4)[..], b"options  \0", &options, b"\0\0flyrecord\0"].concat(),
            );
            let table = file.len();
            file.extend([0; 32]);
            let places = self.append_pages(&mut file).concat();
            file[table..table + 32].copy_from_slice(&places);
            return file;
        }

        file.extend(if self.is_compressed { b"zstd\0\0" } else { b"none\0\0" });
        let mut link = file.len();
        file.extend([0; 8]);
        let section = |file: &mut Vec<u8>, id, body: Vec<u8>| {
            let offset = self.number(file.len() as u64, 8);
            let flags = self.number((self.is_compressed && id == 3).into(), 2);
            file.extend([self.number(id, 2), flags, vec![0; 4], self.sized(8, body)].concat());
            offset
        };
        let mut chain = |file: &mut Vec<u8>, options: Vec<u8>| {
            let offset = section(file, 0, [options, option(0, vec![0; 8])].concat());
            file[link..link + 8].copy_from_slice(&offset);
            link = file.len() - 8;
        };
        let btf = Some((23, self.btf.clone())).filter(|_| !self.btf.is_empty());
        let modules = self.earlier_boot.map(|(_, modules)| (25, modules.into()));
        let instance = self.earlier_boot.map_or("", |(info, _)| {
            options.extend(option(24, format!("kept:{info}\0").into()));
            "kept"
        });
        for (id, part) in self.parts().into_iter().chain(btf).chain(modules) {
            options.extend(option(id, section(&mut file, id, part)));
        }
        chain(&mut file, options);
        let buffer = section(&mut file, 3, Vec::new());
        let places = self.append_pages(&mut file).into_iter().zip(0..);
        let cpus = places.flat_map(|(place, cpu)| [self.number(cpu, 4), place].concat()).collect();
        let names = format!("{instance}\0{}\0", self.clock).into();
        let body = [buffer, names, self.number(PAGE as u64, 4), self.number(2, 4), cpus];
        if !self.is_unfinished {
            chain(&mut file, option(3, body.concat()));
        }
        file
    }

    /// As `trace.dat`, in a new folder that also has `shapes.btf`.
    pub(super) fn save(&self) -> tempfile::TempDir {
        let folder = tempfile::tempdir().unwrap();
        self.save_in(folder.path());
        std::fs::copy(
            crate::support::fixture("trace/shapes.btf"),
            folder.path().join("shapes.btf"),
        )
        .unwrap();
        folder
    }

    pub(super) fn save_in(&self, folder: &Path) {
        std::fs::write(folder.join("trace.dat"), self.finish()).unwrap();
    }
}
