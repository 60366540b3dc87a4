//! What the user can do when perf is missing or may not record. Nothing here changes the system.

pub(super) fn install() -> String {
    install_on(&std::fs::read_to_string("/etc/os-release").unwrap_or_default())
}

fn install_on(os_release: &str) -> String {
    let ids = ["ID=", "ID_LIKE="]
        .into_iter()
        .filter_map(|key| os_release.lines().find_map(|line| line.strip_prefix(key)));
    let command = ids.flat_map(|ids| ids.split([' ', '"', '\''])).find_map(|id| match id {
        "ubuntu" => Some("apt install linux-tools-common linux-tools-$(uname -r)"),
        "debian" => Some("apt install linux-perf"),
        "fedora" | "rhel" => Some("dnf install perf"),
        "arch" => Some("pacman -S perf"),
        "suse" | "opensuse" => Some("zypper install perf"),
        "alpine" => Some("apk add perf"),
        _ => None,
    });
    command.map_or("install your distribution's perf package".into(), |it| {
        format!("install it with: sudo {it}")
    })
}

/// `complaint` is what perf printed, and `paranoia` is `kernel.perf_event_paranoid`.
pub(super) fn for_refusal(complaint: &str, paranoia: Option<i64>) -> String {
    let says = |words: &[&str]| words.iter().any(|it| complaint.contains(it));
    let is_denied = says(&["perf_event_paranoid", "ermission", "not permitted"]);
    match paranoia {
        None => {
            "this kernel has no perf events, as in some sandboxes; record on another machine".into()
        }
        _ if says(&["error mapping pages"]) => {
            "perf may not lock enough memory; pass --perf-arg=--mmap-pages=16".into()
        }
        Some(level @ 3..) if is_denied => format!(
            "kernel.perf_event_paranoid is {level}, which forbids recording; allow it for one's own programs with: sudo sysctl kernel.perf_event_paranoid=2"
        ),
        Some(level) if is_denied => format!(
            "recording is denied, although kernel.perf_event_paranoid is {level}; start a container with --cap-add PERFMON, or for an event in the kernel run: sudo sysctl kernel.perf_event_paranoid=1"
        ),
        _ => {
            let lines = complaint.lines().map(str::trim).filter(|line| !line.is_empty());
            format!("perf cannot record: {}", lines.take(3).collect::<Vec<_>>().join(" "))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_derived_distribution_goes_by_its_nearest_parent() {
        assert!(
            install_on("ID=linuxmint\nID_LIKE=\"ubuntu debian\"\n")
                .contains("linux-tools-$(uname -r)")
        );
        assert!(install_on("VERSION_ID=12\nID=debian\n").ends_with("apt install linux-perf"));
        assert!(install_on("").contains("your distribution"));
    }

    #[test]
    fn the_setting_is_blamed_only_when_it_is_the_cause() {
        let denied = "Error:\nConsider adjusting /proc/sys/kernel/perf_event_paranoid\n\
            Ignore mlock limit after perf_event_mlock_kb";
        assert!(for_refusal("Permission error mapping pages.", Some(2)).contains("--mmap-pages"));
        assert!(for_refusal(denied, Some(4)).ends_with("sudo sysctl kernel.perf_event_paranoid=2"));
        assert!(for_refusal(denied, Some(2)).contains("--cap-add PERFMON"));
        assert_eq!(for_refusal("\nno such event\n", Some(4)), "perf cannot record: no such event");
    }
}
