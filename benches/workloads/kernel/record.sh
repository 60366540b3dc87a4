# shellcheck shell=bash
# Runs in the guest: a system-wide profile of some 250,000 samples, with its kallsyms.
set -ex
echo 0 >/proc/sys/kernel/perf_cpu_time_max_percent
clang -O1 /in/load.c -o /usr/bin/load
cat /proc/kallsyms >kallsyms
cat /proc/modules >modules
perf record -a -g -e cpu-clock -F 4999 -m 8192 -o large.perf.data sh -c 'load 25; true'
