//! Which calls never come back.

use heatline_base::FileAddress;
use heatline_debug_info::{Data, Image, Relocated};
use heatline_disasm::{Flow, Syntax};

/// Those whose code is in another file or does not show it. A `*` stands for any ending.
const NO_RETURN: &[&str] = &[
    "abort",
    "exit",
    "_exit",
    "_Exit",
    "__stack_chk_fail",
    "__assert_fail",
    "__chk_fail",
    "__cxa_throw*",
    "__cxa_rethrow",
    "__cxa_bad_*",
    "__cxa_call_unexpected",
    "_Unwind_Resume",
    "_ZSt9terminatev",
    "longjmp",
    "_longjmp",
    "siglongjmp",
    "__longjmp_chk",
    "pthread_exit",
    "runtime.gopanic",
    "runtime.throw",
    "runtime.panicBounds",
    "runtime.panicIndex*",
    "runtime.panicSlice*",
    "runtime.panicdivide",
    "runtime.panicdottype*",
    "runtime.panicshift",
];

fn is_listed(symbol: &[u8]) -> bool {
    let name = symbol.split(|&byte| byte == b'@').next().unwrap_or_default();
    let fits = |listed: &&str| match listed.strip_suffix('*') {
        Some(start) => name.starts_with(start.as_bytes()),
        None => name == listed.as_bytes(),
    };
    let throws = name.starts_with(b"_ZSt") && memchr::memmem::find(name, b"__throw_").is_some();
    throws || NO_RETURN.iter().any(fits)
}

/// A function returns unless its code has no way out. `target` is its address, or that of the word
/// that points to it.
pub(super) fn can_return(image: &Image, data: &Data<'_>, target: u64) -> Option<bool> {
    let target = match data.word(target) {
        Some(Relocated::Address(function)) => function,
        _ => target,
    };
    let imported = data.import(target);
    let symbol = imported.or_else(|| image.symbol_at(FileAddress(target)))?;
    let is_listed = is_listed(symbol.name);
    if is_listed || imported.is_some() || image.is_stub(symbol.start) {
        return Some(!is_listed);
    }
    let bytes =
        image.binary().code_from(symbol.start)?.get(..(symbol.end - symbol.start) as usize)?;
    let mut disassembler = heatline_disasm::disassembler(image.binary().arch?, Syntax::default())?;
    let (mut offset, mut flow) = (0, Flow::Next);
    while offset < bytes.len() {
        let instruction = disassembler.decode(&bytes[offset..], symbol.start + offset as u64);
        offset += usize::from(instruction.length);
        flow = if instruction.is_nop { flow } else { instruction.flow };
        let leaves = |to: FileAddress| !symbol.range().contains(&to);
        match instruction.flow {
            Flow::Return | Flow::Jump(None) | Flow::Invalid => return Some(true),
            Flow::Jump(Some(to)) | Flow::Branch(to) if leaves(to) => return Some(true),
            _ => {}
        }
    }
    Some(symbol.start.0 != target || flow == Flow::Next)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_name_that_only_starts_like_a_listed_one_returns() {
        let names = ["exit@plt", "__cxa_bad_cast", "exit_scope@plt", "abort_transaction"];
        assert_eq!(names.map(|it| super::is_listed(it.as_bytes())), [true, true, false, false]);
    }
}
