# shellcheck shell=bash
# Guest script: a trace with every tracepoint enabled, over a load that fires hundreds of them.
set -x
tracing=/sys/kernel/tracing
clang -O1 /in/load.c -o /usr/bin/load
busybox ip link set lo up
trace-cmd start -e all -b 40000 -O nooverwrite

timeout 0.3 load 1
ls /usr/lib >/dev/null
busybox dd if=/dev/zero of=scratch bs=4k count=16 conv=fsync
mv scratch moved && rm moved && mkdir folder && rmdir folder && sync
busybox ping -c1 127.0.0.1
busybox ping -c1 ::1
busybox nc -l -p 7000 </dev/null &
sleep 0.3
echo hi | timeout 2 busybox nc 127.0.0.1 7000
modprobe overlay && rmmod overlay
echo 3 >/proc/sys/vm/drop_caches
echo 1 >/proc/sys/vm/compact_memory
bpftool map create /sys/fs/bpf/m type array key 4 value 8 entries 2 name m && rm /sys/fs/bpf/m
sleep 5 &
kill $!
echo hello marker >$tracing/trace_marker
printf '\1\0\0\0abcd' >$tracing/trace_marker_raw
echo hello >/dev/kmsg
mkdir /tmp/groups && busybox mount -t cgroup2 none /tmp/groups
mkdir /tmp/groups/a && rmdir /tmp/groups/a && busybox umount /tmp/groups

trace-cmd stop
trace-cmd extract -o all-events.trace.dat
