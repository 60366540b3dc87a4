//! The names of the kernel's error numbers.

/// From 1 on. A `-` is a number that is not in use.
const COMMON: &str = "EPERM ENOENT ESRCH EINTR EIO ENXIO E2BIG ENOEXEC EBADF ECHILD EAGAIN ENOMEM \
    EACCES EFAULT ENOTBLK EBUSY EEXIST EXDEV ENODEV ENOTDIR EISDIR EINVAL ENFILE EMFILE ENOTTY \
    ETXTBSY EFBIG ENOSPC ESPIPE EROFS EMLINK EPIPE EDOM ERANGE";

/// From 35 on.
const GENERIC: &str = "EDEADLK ENAMETOOLONG ENOLCK ENOSYS ENOTEMPTY ELOOP - ENOMSG EIDRM ECHRNG \
    EL2NSYNC EL3HLT EL3RST ELNRNG EUNATCH ENOCSI EL2HLT EBADE EBADR EXFULL ENOANO EBADRQC EBADSLT \
    - EBFONT ENOSTR ENODATA ETIME ENOSR ENONET ENOPKG EREMOTE ENOLINK EADV ESRMNT ECOMM EPROTO \
    EMULTIHOP EDOTDOT EBADMSG EOVERFLOW ENOTUNIQ EBADFD EREMCHG ELIBACC ELIBBAD ELIBSCN ELIBMAX \
    ELIBEXEC EILSEQ ERESTART ESTRPIPE EUSERS ENOTSOCK EDESTADDRREQ EMSGSIZE EPROTOTYPE \
    ENOPROTOOPT EPROTONOSUPPORT ESOCKTNOSUPPORT EOPNOTSUPP EPFNOSUPPORT EAFNOSUPPORT EADDRINUSE \
    EADDRNOTAVAIL ENETDOWN ENETUNREACH ENETRESET ECONNABORTED ECONNRESET ENOBUFS EISCONN ENOTCONN \
    ESHUTDOWN ETOOMANYREFS ETIMEDOUT ECONNREFUSED EHOSTDOWN EHOSTUNREACH EALREADY EINPROGRESS \
    ESTALE EUCLEAN ENOTNAM ENAVAIL EISNAM EREMOTEIO EDQUOT ENOMEDIUM EMEDIUMTYPE ECANCELED ENOKEY \
    EKEYEXPIRED EKEYREVOKED EKEYREJECTED EOWNERDEAD ENOTRECOVERABLE ERFKILL EHWPOISON";

/// From 512 on. These never reach user space.
const INTERNAL: &str = "ERESTARTSYS ERESTARTNOINTR ERESTARTNOHAND ENOIOCTLCMD \
    ERESTART_RESTARTBLOCK EPROBE_DEFER EOPENSTALE ENOPARAM - EBADHANDLE ENOTSYNC EBADCOOKIE \
    ENOTSUPP ETOOSMALL ESERVERFAULT EBADTYPE EJUKEBOX EIOCBQUEUED ERECALLCONFLICT ENOGRACE";

/// The negative numbers that stand for errors on an architecture, with their names.
pub(super) fn errors(machine: &str) -> impl Iterator<Item = (i128, &'static str)> {
    let has_own_numbers =
        ["mips", "sparc", "alpha", "parisc"].iter().any(|it| machine.starts_with(it));
    let runs = [(1, COMMON), (35, if has_own_numbers { "" } else { GENERIC }), (512, INTERNAL)];
    let all = runs.into_iter().flat_map(|(first, names)| (first..).zip(names.split_whitespace()));
    all.filter(|&(_, name)| name != "-").map(|(number, name): (i128, _)| (-number, name))
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_run_ends_on_its_number() {
        let number = |machine, name| super::errors(machine).find(|it| it.1 == name).map(|it| it.0);
        let ends = ["ERANGE", "EHWPOISON", "ENOGRACE"].map(|name| number("x86_64", name));
        assert_eq!(ends, [Some(-34), Some(-133), Some(-531)]);
        assert_eq!(number("mips64", "ENOSYS"), None);
    }
}
