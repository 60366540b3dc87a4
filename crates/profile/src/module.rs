//! The things that hold code: binaries, the kernel, and generated code.

use heatline_base::{BuildId, RuntimeAddress};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Module {
    pub kind: ModuleKind,
    /// As recorded. Names in brackets, such as `[vdso]`, are no files.
    pub path: String,
    pub build_id: Option<BuildId>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ModuleKind {
    /// A file mapped by a process.
    File,
    Vdso,
    /// Executable memory with no file, as a JIT compiler makes.
    Anonymous {
        pid: i32,
    },
    Kernel {
        anchor: Option<Anchor>,
    },
    KernelModule {
        start: RuntimeAddress,
    },
    /// One function that the kernel generated, whose name is the module's path.
    KernelSymbol {
        start: RuntimeAddress,
        length: u64,
        /// The id of the BPF program that it is part of.
        program: Option<u32>,
    },
    /// No mapping covers the address.
    Unknown {
        in_kernel: bool,
    },
}

/// Where one kernel symbol was, which gives the shift that KASLR applied.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Anchor {
    pub symbol: String,
    pub address: RuntimeAddress,
}

impl Module {
    pub fn unknown(in_kernel: bool) -> Module {
        Module { kind: ModuleKind::Unknown { in_kernel }, path: "[unknown]".into(), build_id: None }
    }

    pub fn in_kernel(&self) -> bool {
        use ModuleKind::*;
        matches!(
            self.kind,
            Kernel { .. } | KernelModule { .. } | KernelSymbol { .. } | Unknown { in_kernel: true }
        )
    }

    /// Whether it is a process's own executable, going by its name.
    pub fn is_program(&self) -> bool {
        self.kind == ModuleKind::File && !self.name().split('.').skip(1).any(|part| part == "so")
    }

    /// The short name that perf shows as the dso.
    pub fn name(&self) -> String {
        let file_name = self.path.rsplit('/').next().unwrap_or_default();
        match (&self.kind, file_name.split_once(".ko")) {
            (ModuleKind::Anonymous { pid }, _) => format!("[JIT] tid {pid}"),
            (ModuleKind::KernelModule { .. }, Some((stem, _))) => {
                format!("[{}]", stem.replace('-', "_"))
            }
            _ => file_name.to_owned(),
        }
    }
}

/// What a recording says of the system that it was made on.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Machine {
    pub host_name: Option<String>,
    pub kernel_release: Option<String>,
    pub kernel_build_id: Option<BuildId>,
    pub kernel_anchor: Option<Anchor>,
}
