//! A BTF table in every form of output. After a separator may come a module's table or `.BTF.ext`.
#![no_main]

use std::hint::black_box;
use std::io::Write;
use std::sync::Arc;

use heatline_base::Bytes;
use heatline_btf::ext::Ext;
use heatline_btf::{Btf, Lowered, Part, Sink, c, records};
use heatline_type_graph::TypeGraph;

const SEPARATOR: &[u8] = b"--next--";

fn show(btf: &Arc<Btf>) {
    let (parts, sink): (_, Sink) = ([Part { btf, id: None, chosen: None }], &mut |_| Ok(()));
    records::raw(&parts, sink).unwrap();
    records::json(&parts, |out, name| out.write_all(name.as_bytes()), sink).unwrap();
    black_box(c::header(&parts, sink).is_ok());
    let lowered = Lowered::new(btf.clone(), 0);
    let graph: &dyn TypeGraph = &lowered;
    for ty in btf.own_types() {
        let id = lowered.id(ty.id());
        black_box((c::definition(ty), graph.name(id), graph.layout(id, &|_| false)));
    }
    black_box(heatline_bpf::declared_maps(btf));
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Ok(base) = Btf::parse(Bytes::copy_from_slice(input)).map(Arc::new) else { return };
    show(&base);
    let Some(at) = input.windows(SEPARATOR.len()).position(|it| it == SEPARATOR) else { return };
    let rest = &input[at + SEPARATOR.len()..];
    for section in Ext::parse(rest, &base).into_iter().flat_map(|ext| ext.relocations) {
        for relocation in section.records {
            black_box((relocation.kind(), relocation.subject(&base)));
        }
    }
    if let Ok(module) = Btf::parse_split(Bytes::copy_from_slice(rest), base.clone()) {
        module.rebased(base).into_iter().chain([module]).for_each(|btf| show(&Arc::new(btf)));
    }
});
