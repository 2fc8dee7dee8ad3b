package uplink

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"syscall"

	"github.com/rs/zerolog"

	"github.com/nodecast/nodecast/common/durable"
	"github.com/nodecast/nodecast/common/wire"
)

// spoolLimits bound a spool. Past them its oldest reports are dropped.
type spoolLimits struct {
	segmentBytes, diskBytes int64
	reports, memoryBytes    int
}

// The usual limits hold two weeks of reports, which take about 8 MiB, and a
// day of the largest. Memory holds a day of usual ones while the disk is full.
var usualLimits = spoolLimits{segmentBytes: 128 << 10, diskBytes: 96 << 20, reports: 14 * 24 * 60, memoryBytes: 640 << 10}

// place is a point in the spool.
type place struct {
	Segment uint64
	Offset  int64
}

var placeFormat = durable.Format[place]{Name: "spool-place", Version: 1}

// spool keeps reports, oldest first, until they have a receipt. It numbers them too.
type spool struct {
	dir    string
	log    zerolog.Logger
	limits spoolLimits

	segments []segment
	nextID   uint64
	tail     *os.File // the last segment, while it can be added to
	acked    int64    // the offset in the first segment up to which all have receipts
	// unwritten are the newest reports, if the disk would not take them. A
	// host with a full disk is one that the fleet should hear from.
	unwritten [][]byte
	// shifts counts the changes at the front, which can come while a receipt is awaited.
	shifts uint64

	boot       string
	epoch, seq uint64
	newest     []byte
}

func (s *spool) path(id uint64) string { return filepath.Join(s.dir, fmt.Sprintf("%012d", id)) }

func (s *spool) placePath() string { return filepath.Join(s.dir, "acked") }

// openSpool takes up what an earlier run left, keeping whatever is whole.
func openSpool(dir string, limits spoolLimits, log zerolog.Logger) (*spool, error) {
	s := &spool{dir: dir, limits: limits, log: log}
	files, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("reading the spool: %w", err)
	}
	acked, err := placeFormat.Load(s.placePath())
	if err != nil {
		acked = &place{} // everything is sent again, and counted once
	}
	s.nextID = acked.Segment + 1
	for _, file := range files {
		if id, err := strconv.ParseUint(file.Name(), 10, 64); err == nil {
			s.load(id, *acked)
		}
	}
	if len(s.segments) > 0 && s.segments[0].id == acked.Segment {
		s.acked = min(acked.Offset, s.segments[0].size)
	}
	s.prune()
	return s, nil
}

// load adds a segment, and takes up the count of reports from its last.
func (s *spool) load(id uint64, acked place) {
	s.nextID = max(s.nextID, id+1)
	if id < acked.Segment {
		s.remove(id)
		return
	}
	data, err := os.ReadFile(s.path(id))
	seg, found := segment{id: id}, scan{data: data}
	var last []byte
	for last, seg.size = range found.reports() {
		if id > acked.Segment || seg.size > acked.Offset {
			seg.pending++
		}
	}
	s.segments = append(s.segments, seg)
	if err != nil || found.damaged {
		s.log.Warn().Err(err).Str("file", s.path(id)).Int("kept", seg.pending).Msg("part of the spool is damaged; sending the reports that are whole")
	}
	// If anything follows the last whole report, numbers may have been used that cannot be seen.
	var r wire.Report
	whole := seg.size == int64(len(data)) && (id > acked.Segment || seg.size >= acked.Offset)
	if s.epoch = 0; whole && wire.DecodeReport(last, &r) == nil {
		s.boot, s.epoch, s.seq = r.Boot, r.Epoch, r.Seq
	}
}

func (s *spool) remove(id uint64) {
	if err := removeFile(s.path(id)); err != nil {
		s.log.Warn().Err(err).Msg("cannot remove part of the spool")
	}
}

// pending counts the reports that have no receipt.
func (s *spool) pending() int {
	n := len(s.unwritten)
	for _, seg := range s.segments {
		n += seg.pending
	}
	return n
}

func (s *spool) newEpoch(boot string) { s.boot, s.epoch, s.seq = boot, rand.Uint64()|1, 0 }

func (s *spool) number(r *wire.Report) ([]byte, error) {
	r.Epoch, r.Seq = s.epoch, s.seq+1
	return wire.EncodeReport(r)
}

// add numbers a report and keeps it. It fails only if the report cannot be encoded.
func (s *spool) add(r *wire.Report) error {
	if s.epoch == 0 || r.Boot != s.boot {
		s.newEpoch(r.Boot)
	}
	data, err := s.number(r)
	if err != nil {
		return err
	}
	// A report that will be on its way in a moment is not worth a sync.
	sync := len(r.Events) > 0 || s.pending() > 0
	wrote := s.tail != nil || s.newest == nil
	for err == nil && len(s.unwritten) > 0 {
		if err = s.write(s.unwritten[0], false); err == nil {
			s.unwritten, wrote = s.unwritten[1:], true
		}
	}
	if err == nil {
		err = s.write(data, sync)
	}
	if err != nil {
		if wrote {
			s.log.Error().Err(err).Msg("cannot write to the spool; keeping reports in memory until it works again")
			// The next run would take up the old count from the disk, and reuse this number.
			s.newEpoch(r.Boot)
			if data, err = s.number(r); err != nil {
				return err
			}
		}
		s.unwritten = append(s.unwritten, data)
	}
	s.seq, s.newest = r.Seq, data
	s.bound()
	return nil
}

func (s *spool) write(report []byte, sync bool) (err error) {
	var record []byte
	if s.tail != nil && s.segments[len(s.segments)-1].size >= s.limits.segmentBytes {
		if err := s.close(); err != nil {
			return err
		}
	}
	fresh := s.tail == nil
	if fresh {
		if err := os.MkdirAll(s.dir, 0o700); err != nil {
			return err
		}
		if s.tail, err = os.OpenFile(s.path(s.nextID), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600); err != nil {
			return err
		}
		record = durable.AppendRecord(nil, segmentFormat.Seal(nil))
	}
	record = durable.AppendRecord(record, report)
	if _, err = s.tail.Write(record); err == nil && sync {
		err = s.tail.Sync()
	}
	if err == nil && fresh {
		err = durable.SyncDir(s.dir)
	}
	if err != nil {
		if fresh {
			s.remove(s.nextID)
		} else { // Unless it can be cut off, the next run skips a torn end.
			err = errors.Join(err, s.tail.Truncate(s.segments[len(s.segments)-1].size))
		}
		return errors.Join(err, s.close())
	}
	if fresh {
		s.segments = append(s.segments, segment{id: s.nextID})
		s.nextID++
	}
	last := &s.segments[len(s.segments)-1]
	last.size += int64(len(record))
	last.pending++
	s.prune()
	return nil
}

func (s *spool) close() error {
	tail := s.tail
	if s.tail = nil; tail == nil {
		return nil
	}
	return tail.Close()
}

// dropFirst removes the oldest segment.
func (s *spool) dropFirst() {
	s.remove(s.segments[0].id)
	s.shifts++
	s.segments, s.acked = s.segments[1:], 0
}

// prune removes the segments that are done with, except the last, which holds the count.
func (s *spool) prune() {
	for len(s.segments) > 1 && s.segments[0].pending == 0 {
		s.dropFirst()
	}
}

func (s *spool) bound() {
	before := s.pending()
	var onDisk int64
	for _, seg := range s.segments {
		onDisk += seg.size
	}
	for len(s.segments) > 1 && (onDisk > s.limits.diskBytes || s.pending() > s.limits.reports) {
		onDisk -= s.segments[0].size
		s.dropFirst()
	}
	inMemory := 0
	for _, report := range s.unwritten {
		inMemory += len(report)
	}
	for inMemory > s.limits.memoryBytes {
		inMemory -= len(s.unwritten[0])
		s.unwritten = s.unwritten[1:]
		s.shifts++
	}
	if dropped := before - s.pending(); dropped > 0 {
		s.log.Warn().Int("reports", dropped).Msg("the spool is full; dropped the oldest reports")
	}
}

// load is reports from the front of the spool, on their way.
type load struct {
	parcel  wire.Parcel
	reports int
	shifts  uint64 // the spool's, when they were read
	end     int64  // in the first segment, or zero if they came from memory
}

// front packs at most n of the oldest reports. It has none if the spool is empty, or cannot be read for now.
func (s *spool) front(sent wire.Millis, n int) load {
	l := load{parcel: wire.NewParcel(sent)}
	pack := func(report []byte) bool {
		if l.reports == n || !l.parcel.Fits(report) {
			return false
		}
		l.parcel, l.reports = l.parcel.Add(report), l.reports+1
		return true
	}
	for len(s.segments) > 0 && s.segments[0].pending > 0 && l.reports == 0 {
		first := &s.segments[0]
		data, err := readPart(s.path(first.id), s.acked, first.size)
		if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.EIO) {
			s.log.Warn().Err(err).Msg("cannot read the spool for now")
			return l
		}
		for report, end := range (&scan{data: data}).reports() {
			if !pack(report) {
				break
			}
			l.end = s.acked + end
		}
		if l.reports == 0 {
			s.log.Warn().Err(err).Str("file", s.path(first.id)).Int("reports", first.pending).Msg("part of the spool is damaged or gone; its reports are lost")
			if len(s.segments) == 1 {
				_ = s.close() // nothing in it can be read
			}
			s.dropFirst()
			s.prune()
		}
	}
	if l.shifts = s.shifts; l.reports == 0 {
		for _, report := range s.unwritten {
			if !pack(report) {
				break
			}
		}
	}
	return l
}

// acknowledge forgets reports that have their receipt. If the spool has shifted
// under them it forgets nothing, and what is left of them is sent again.
func (s *spool) acknowledge(l load) {
	onDisk := len(s.segments) > 0 && s.segments[0].pending > 0
	if l.shifts != s.shifts || onDisk != (l.end > 0) {
		return
	}
	if !onDisk {
		s.unwritten = s.unwritten[l.reports:]
		return
	}
	s.segments[0].pending -= l.reports
	s.acked = l.end
	s.prune()
	// Neither synced nor atomic, and its failure ignored: without it reports are only sent twice.
	if data, err := placeFormat.Encode(&place{Segment: s.segments[0].id, Offset: s.acked}); err == nil {
		_ = overwrite(s.placePath(), data)
	}
}
