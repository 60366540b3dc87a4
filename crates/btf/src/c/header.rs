//! A header that compiles for the BPF target.

use std::io;

use heatline_base::{FxHashSet, parallel};

use super::order::Definitions;
use super::sort;
use crate::{Btf, Kind, Part, Sink, Type, TypeId};

const OPENING: &str = "\
#ifndef __VMLINUX_H__
#define __VMLINUX_H__

#ifndef BPF_NO_PRESERVE_ACCESS_INDEX
#pragma clang attribute push (__attribute__((preserve_access_index)), apply_to = record)
#endif

#ifndef __ksym
#define __ksym __attribute__((section(\".ksyms\")))
#endif

#ifndef __weak
#define __weak __attribute__((weak))
#endif

#ifndef __bpf_fastcall
#if __has_attribute(bpf_fastcall)
#define __bpf_fastcall __attribute__((bpf_fastcall))
#else
#define __bpf_fastcall
#endif
#endif

";

const CLOSING: &str = "\
#ifndef BPF_NO_PRESERVE_ACCESS_INDEX
#pragma clang attribute pop
#endif

#endif /* __VMLINUX_H__ */
";

/// Writes all types, a base's included, or the chosen ones with just what they need. Types that C
/// cannot express give an error that holds a [`crate::Error`].
pub fn header(parts: &[Part], sink: Sink) -> io::Result<()> {
    let Some(first) = parts.first() else { return Ok(()) };
    let roots = |part: &Part| part.chosen.is_none().then(|| sort::roots(part.btf));
    let (roots, (mut definitions, kfuncs)) = parallel::join(
        || parts.iter().map(roots).collect::<Vec<_>>(),
        || {
            let kfuncs: Vec<_> = parts.iter().map(|part| Kfuncs::of(part.btf)).collect();
            (Definitions::new(first.btf), kfuncs)
        },
    );
    definitions.speller.text.put(OPENING);
    for (index, ((part, roots), kfuncs)) in parts.iter().zip(roots).zip(kfuncs).enumerate() {
        if index > 0 {
            definitions.switch_to(part.btf);
        }
        if let Some(id) = part.id {
            definitions.speller.text.put("/* BTF id ").number(id).put(" */\n\n");
        }
        match roots {
            Some(roots) => write_all(&mut definitions, roots, &kfuncs, sink)?,
            None => write_chosen(&mut definitions, part.chosen.unwrap_or_default(), &kfuncs, sink)?,
        }
    }
    definitions.speller.text.put(CLOSING).flush(sink)
}

fn write_all(
    definitions: &mut Definitions,
    (leading, mut rest): (Vec<TypeId>, Vec<TypeId>),
    kfuncs: &Kfuncs,
    sink: Sink,
) -> io::Result<()> {
    let mut add_all = |definitions: &mut Definitions, roots: Vec<TypeId>| {
        roots.into_iter().try_for_each(|root| {
            definitions.add(root);
            pass_on(definitions, sink)
        })
    };
    add_all(definitions, leading)?;
    // Few of the rest have anything left to add, and sorting them all would take longer than writing.
    rest.retain(|&id| !definitions.is_settled(id));
    sort::sort(definitions.speller.btf, &mut rest);
    add_all(definitions, rest)?;
    definitions.speller.text.put("\n/* BPF kfuncs */\n#ifndef BPF_NO_KFUNC_PROTOTYPES\n");
    for &id in &kfuncs.by_name {
        kfuncs.declare(definitions, id, true);
    }
    definitions.speller.text.put("#endif\n\n");
    pass_on(definitions, sink)
}

fn write_chosen(
    definitions: &mut Definitions,
    roots: &[TypeId],
    kfuncs: &Kfuncs,
    sink: Sink,
) -> io::Result<()> {
    let btf = definitions.speller.btf;
    roots.iter().for_each(|&root| definitions.detach(root));
    for ty in roots.iter().map(|&root| btf.type_at(root)) {
        definitions.add_chosen(ty);
        if matches!(ty.kind(), Kind::Function | Kind::Variable) {
            kfuncs.declare(definitions, ty.id(), kfuncs.by_name.contains(&ty.id()));
            definitions.speller.text.put("\n");
        }
        pass_on(definitions, sink)?;
    }
    Ok(())
}

#[inline]
fn pass_on(definitions: &mut Definitions, sink: Sink) -> io::Result<()> {
    match definitions.speller.guard.tripped.take() {
        Some(error) => Err(io::Error::other(error)),
        None => definitions.speller.text.spill(sink),
    }
}

/// The kernel functions that a BPF program may call.
struct Kfuncs {
    by_name: Vec<TypeId>,
    fast: FxHashSet<TypeId>,
}

impl Kfuncs {
    fn of(btf: &Btf) -> Kfuncs {
        let is_on_function = |tag: &Type| {
            tag.kind() == Kind::DeclTag
                && tag.tagged_component() == -1
                && tag.target().kind() == Kind::Function
        };
        let tags: Vec<_> = btf.types().filter(is_on_function).collect();
        let tagged =
            |name| tags.iter().filter(move |tag| tag.name() == name).map(|it| it.target_id());
        let mut by_name: Vec<_> = tagged("bpf_kfunc").collect();
        by_name.sort_by_key(|&id| btf.type_at(id).name());
        Kfuncs { by_name, fast: tagged("bpf_fastcall").collect() }
    }

    fn declare(&self, definitions: &mut Definitions, id: TypeId, is_kfunc: bool) {
        let speller = &mut definitions.speller;
        speller.text.put(if self.fast.contains(&id) {
            "extern __bpf_fastcall "
        } else {
            "extern "
        });
        speller.define(speller.btf.type_at(id));
        speller.text.put(if is_kfunc { " __weak __ksym;\n" } else { ";\n" });
    }
}
