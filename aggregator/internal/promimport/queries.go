package promimport

import (
	"strings"

	"github.com/nodecast/nodecast/common/signal"
)

// In these queries, $M stands for the label matchers, $STEP for the step and
// $RATE for a window long enough for a rate.

func gauge(metric string) string { return "avg_over_time(" + metric + "{$M}[$STEP])" }

func rate(metric, matcher string) string { return "rate(" + metric + "{" + matcher + "$M}[$RATE])" }

// plus adds a term that not every host has.
func plus(base, term string) string { return "((" + base + " + " + term + ") or " + base + ")" }

func overDevices(term string) string { return "sum without (device, controller) (" + term + ")" }

func cpu(modes string) string {
	seconds := func(matcher string) string {
		return "sum without (cpu, mode) (" + rate("node_cpu_seconds_total", matcher) + ")"
	}
	return "100 * " + seconds(`mode=~"`+modes+`",`) + " / " + seconds("")
}

// disks counts whole disks only, as the agent does: device-mapper and RAID would count each byte again.
func disks(metric string) string {
	return overDevices(rate(metric, `device=~"(s|v|xv|h)d[a-z]+|nvme[0-9]+n[0-9]+|mmcblk[0-9]+",`))
}

// cards leaves out bridges, bonds, VLANs and veths, by the names that real cards have.
func cards(metric string) string {
	return overDevices(rate(metric, `device=~"(en|eth|em|ib|wl|p[0-9])[^.]*",`))
}

func fullest(free, size string) string {
	const local = `{fstype=~"ext[234]|xfs|btrfs|zfs|f2fs|tmpfs",$M}[$STEP])`
	return "100 * (1 - avg_over_time(" + free + local + " / (avg_over_time(" + size + local + " > 0))"
}

// signals gives each of the agent's signals that node_exporter has, in the agent's unit.
var signals = []struct {
	id    signal.ID
	query string
}{
	{signal.MemAvailable, plus(gauge("node_memory_MemAvailable_bytes"), "clamp_min("+gauge("node_zfs_arc_size")+" - "+gauge("node_zfs_arc_c_min")+", 0)")},
	{signal.MemTotal, plus(gauge("node_memory_MemTotal_bytes"), "-"+gauge("node_memory_Hugetlb_bytes"))},
	{signal.SwapUsed, gauge("node_memory_SwapTotal_bytes") + " - " + gauge("node_memory_SwapFree_bytes")},
	{signal.SwapTotal, gauge("node_memory_SwapTotal_bytes")},
	{signal.Uptime, "clamp_min(time() - " + lastBoot + ", 0)"},
	{signal.Slab, gauge("node_memory_SUnreclaim_bytes")},
	{signal.ContextSwitches, rate("node_context_switches_total", "")},
	{signal.PageIns, rate("node_vmstat_pgpgin", "")},
	{signal.Forks, rate("node_forks_total", "")},
	{signal.MajorFaults, rate("node_vmstat_pgmajfault", "")},
	{signal.OOMKills, rate("node_vmstat_oom_kill", "")},
	{signal.CPU, cpu("user|nice|system|irq|softirq")},
	{signal.Steal, cpu("steal")},
	{signal.IOWait, cpu("iowait")},
	{signal.Load1, gauge("node_load1")},
	{signal.PressureCPU, "100 * " + rate("node_pressure_cpu_waiting_seconds_total", "")},
	{signal.PressureMemory, "100 * " + rate("node_pressure_memory_waiting_seconds_total", "")},
	{signal.PressureIO, "100 * " + rate("node_pressure_io_waiting_seconds_total", "")},
	{signal.DiskRead, disks("node_disk_read_bytes_total")},
	{signal.DiskWrite, disks("node_disk_written_bytes_total")},
	{signal.DiskLatency, "(" + disks("node_disk_read_time_seconds_total") + " + " + disks("node_disk_write_time_seconds_total") + ") / (" +
		disks("node_disk_reads_completed_total") + " + " + disks("node_disk_writes_completed_total") + " > 0)"},
	{signal.NetIn, cards("node_network_receive_bytes_total")},
	{signal.NetOut, cards("node_network_transmit_bytes_total")},
	{signal.NetErrors, cards("node_network_receive_errs_total") + " + " + cards("node_network_transmit_errs_total")},
	{signal.TCPRetransmits, rate("node_netstat_Tcp_RetransSegs", "")},
	{signal.EDACCorrectable, overDevices(rate("node_edac_correctable_errors_total", ""))},
	{signal.EDACUncorrectable, overDevices(rate("node_edac_uncorrectable_errors_total", ""))},
	{signal.Temperature, gauge("node_hwmon_temp_celsius")},
	{signal.FailedUnits, `avg_over_time(node_systemd_units{state="failed",$M}[$STEP])`},
	{signal.FileHandlesUsed, "100 * " + gauge("node_filefd_allocated") + " / " + gauge("node_filefd_maximum")},
	{signal.PIDsUsed, "100 * " + gauge("node_processes_threads") + " / " + gauge("node_processes_max_processes")},
	{signal.SpaceUsed, fullest("node_filesystem_avail_bytes", "node_filesystem_size_bytes")},
	{signal.InodesUsed, fullest("node_filesystem_files_free", "node_filesystem_files")},
}

const (
	// lastBoot is there for each step in which a node answered, with its target's labels.
	lastBoot = "last_over_time(node_boot_time_seconds{$M}[$STEP])"
	// unanswered is 1 for a step in which Prometheus tried a node and failed every time.
	unanswered = "1 - max_over_time(up{$M}[$STEP])"
	// rebootWanted is exported by the package managers' textfile scripts.
	rebootWanted = "max_over_time(node_reboot_required{$M}[$STEP])"
)

// hostnameLabel carries a node's own name until the tables are written.
const hostnameLabel = "__hostname__"

// infos gives the agent's labels: each is some labels of an info metric, joined by spaces.
var infos = []struct {
	metric string
	labels map[string][]string
}{
	{"node_uname_info", map[string][]string{"kernel": {"release"}, hostnameLabel: {"nodename"}}},
	{"node_os_info", map[string][]string{"os_build": {"id", "version_id", "image_version", "build_id"}}},
	{"node_dmi_info", map[string][]string{"vendor": {"system_vendor"}, "model": {"product_name"}, "firmware": {"bios_version"}}},
	{"node_cpu_info", map[string][]string{"cpu": {"model_name"}}},
}

func joined(metric map[string]string, names []string) string {
	var words []string
	for _, name := range names {
		words = append(words, strings.Fields(metric[name])...)
	}
	return strings.Join(words, " ")
}
