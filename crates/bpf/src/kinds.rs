//! The kernel's numbers for kinds of program and map, by bpftool's names.

const PROGRAMS: &str = "unspec socket_filter kprobe sched_cls sched_act tracepoint xdp perf_event \
    cgroup_skb cgroup_sock lwt_in lwt_out lwt_xmit sock_ops sk_skb cgroup_device sk_msg \
    raw_tracepoint cgroup_sock_addr lwt_seg6local lirc_mode2 sk_reuseport flow_dissector \
    cgroup_sysctl raw_tracepoint_writable cgroup_sockopt tracing struct_ops ext lsm sk_lookup \
    syscall netfilter";

const MAPS: &str = "unspec hash array prog_array perf_event_array percpu_hash percpu_array \
    stack_trace cgroup_array lru_hash lru_percpu_hash lpm_trie array_of_maps hash_of_maps devmap \
    sockmap cpumap xskmap sockhash cgroup_storage reuseport_sockarray percpu_cgroup_storage queue \
    stack sk_storage devmap_hash struct_ops ringbuf inode_storage task_storage bloom_filter \
    user_ringbuf cgrp_storage arena insn_array rhash";

pub(crate) fn program(number: u32) -> Option<&'static str> {
    PROGRAMS.split(' ').nth(number as usize)
}

pub(crate) fn map(number: u32) -> Option<&'static str> {
    MAPS.split(' ').nth(number as usize)
}

/// The kind that libbpf loads a section's programs as.
pub(crate) fn of_section(section: &str) -> Option<&'static str> {
    let section = section.trim_start_matches('?');
    let (family, hook) = section.split_once('/').unwrap_or((section, ""));
    Some(match family.split('.').next()? {
        "socket" => "socket_filter",
        "kretprobe" | "uprobe" | "uretprobe" | "ksyscall" | "kretsyscall" | "usdt" => "kprobe",
        "tc" | "tcx" | "classifier" | "netkit" => "sched_cls",
        "action" => "sched_act",
        "tp" => "tracepoint",
        "raw_tp" | "raw_tracepoint" if family.ends_with(".w") => "raw_tracepoint_writable",
        "raw_tp" => "raw_tracepoint",
        "tp_btf" | "fentry" | "fexit" | "fsession" | "fmod_ret" | "iter" => "tracing",
        "freplace" => "ext",
        "lsm_cgroup" => "lsm",
        "sockops" => "sock_ops",
        "cgroup" => match hook {
            "skb" => "cgroup_skb",
            "dev" => "cgroup_device",
            "sysctl" => "cgroup_sysctl",
            "getsockopt" | "setsockopt" => "cgroup_sockopt",
            _ if hook.starts_with("sock") || hook.starts_with("post_bind") => "cgroup_sock",
            _ => "cgroup_sock_addr",
        },
        name => return PROGRAMS.split(' ').find(|&kind| kind == name),
    })
}
