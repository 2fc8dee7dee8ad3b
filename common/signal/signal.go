// Package signal is the catalogue of the temporal signals that the agent
// measures by itself: their numbers on the wire, names in tables and units.
package signal

import "slices"

// ID numbers a built-in signal. Numbers are sent and stored: append, never reorder.
type ID uint8

// The built-in signals. Every one is a level or a rate, so a mean over time is meaningful.
const (
	ContextSwitches ID = iota
	Syscalls
	PageIns
	MemAvailable
	MemTotal
	SwapUsed
	SwapTotal
	Uptime
	CPU
	Steal
	IOWait
	Load1
	Forks
	MajorFaults
	OOMKills
	PressureCPU
	PressureMemory
	PressureIO
	DiskRead
	DiskWrite
	DiskLatency
	DiskErrors
	NetIn
	NetOut
	NetErrors
	TCPRetransmits
	EDACCorrectable
	EDACUncorrectable
	Temperature
	FailedUnits
	LogMachineCheck
	LogIOError
	LogHungTask
	LogLockup
	LogGPUXid
	FileHandlesUsed
	PIDsUsed
	SpaceUsed
	InodesUsed
	Slab
	PeersAging
	PeersDead
	Hint

	// Count is the number of built-in signals.
	Count
)

// Unit is what a signal is measured in.
type Unit string

// The units.
const (
	Bytes          Unit = "bytes"
	BytesPerSecond Unit = "bytes/s"
	KiBPerSecond   Unit = "KiB/s"
	PerSecond      Unit = "/s"
	Seconds        Unit = "s"
	Percent        Unit = "%"
	Celsius        Unit = "°C"
	Number         Unit = ""
)

type entry struct {
	name string
	unit Unit
}

var catalogue = [Count]entry{
	ContextSwitches:   {"context_switches", PerSecond},
	Syscalls:          {"syscalls", PerSecond},
	PageIns:           {"page_ins", KiBPerSecond},
	MemAvailable:      {"mem_available", Bytes},
	MemTotal:          {"mem_total", Bytes},
	SwapUsed:          {"swap_used", Bytes},
	SwapTotal:         {"swap_total", Bytes},
	Uptime:            {"uptime", Seconds},
	CPU:               {"cpu", Percent},
	Steal:             {"steal", Percent},
	IOWait:            {"iowait", Percent},
	Load1:             {"load1", Number},
	Forks:             {"forks", PerSecond},
	MajorFaults:       {"major_faults", PerSecond},
	OOMKills:          {"oom_kills", PerSecond},
	PressureCPU:       {"pressure_cpu", Percent},
	PressureMemory:    {"pressure_memory", Percent},
	PressureIO:        {"pressure_io", Percent},
	DiskRead:          {"disk_read", BytesPerSecond},
	DiskWrite:         {"disk_write", BytesPerSecond},
	DiskLatency:       {"disk_latency", Seconds},
	DiskErrors:        {"disk_errors", PerSecond},
	NetIn:             {"net_in", BytesPerSecond},
	NetOut:            {"net_out", BytesPerSecond},
	NetErrors:         {"net_errors", PerSecond},
	TCPRetransmits:    {"tcp_retransmits", PerSecond},
	EDACCorrectable:   {"edac_correctable", PerSecond},
	EDACUncorrectable: {"edac_uncorrectable", PerSecond},
	Temperature:       {"temperature", Celsius},
	FailedUnits:       {"failed_units", Number},
	LogMachineCheck:   {"log_machine_check", PerSecond},
	LogIOError:        {"log_io_error", PerSecond},
	LogHungTask:       {"log_hung_task", PerSecond},
	LogLockup:         {"log_lockup", PerSecond},
	LogGPUXid:         {"log_gpu_xid", PerSecond},
	FileHandlesUsed:   {"file_handles_used", Percent},
	PIDsUsed:          {"pids_used", Percent},
	SpaceUsed:         {"space_used", Percent},
	InodesUsed:        {"inodes_used", Percent},
	Slab:              {"slab", Bytes},
	PeersAging:        {"peers_aging", Percent},
	PeersDead:         {"peers_dead", Percent},
	Hint:              {"hint", Number}, // hint.State as a number: 1 is ok, 4 is critical
}

// String is the signal's column name in a recorded fleet or trace.
func (id ID) String() string { return catalogue[id].name }

// Unit is what the signal is measured in.
func (id ID) Unit() Unit { return catalogue[id].unit }

// Named finds the built-in signal with a column name.
func Named(name string) (ID, bool) {
	i := slices.IndexFunc(catalogue[:], func(e entry) bool { return e.name == name })
	return ID(i), i >= 0
}
