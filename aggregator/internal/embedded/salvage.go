package embedded

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/minio/highwayhash"
	"github.com/rs/zerolog"

	"github.com/nodecast/nodecast/aggregator/internal/store"
	"github.com/nodecast/nodecast/common/durable"
	natsconf "github.com/nodecast/nodecast/packaging/nats"
)

// On meeting a damaged message JetStream discards the rest of its file, often
// without a word, and gives their sequence numbers out again. So before it
// starts, the damaged messages are cut out of the files that matter: all those
// of the records, and the last of the other streams. Damage in the rest is
// found by our own checksums, on reading.
//
// A message in nats-server's filestore.go is its length (4 bytes, the top bit
// set if it has headers), sequence (8), time (8), the subject's length (2), the
// subject, the headers' length (4, if any), headers and data, and a HighwayHash (8).
const (
	messageHead, messageSum = 22, 8
	hasHeaders              = 1 << 31
	longestMessage          = 2 * store.MaxValue
)

// wholeMessage returns the length of the message at the start of data, or zero if it is damaged.
func wholeMessage(data []byte, sum hash.Hash64) int {
	if len(data) < messageHead+messageSum {
		return 0
	}
	length := binary.LittleEndian.Uint32(data)
	subjectEnd := messageHead + int(binary.LittleEndian.Uint16(data[20:]))
	body, end := subjectEnd, int(length&^hasHeaders)
	if length&hasHeaders != 0 {
		body += 4
	}
	// Checking the subject first keeps the search through damage from hashing much.
	if end > min(len(data), longestMessage) || body > end-messageSum || subjectEnd > messageHead && !bytes.HasPrefix(data[messageHead:], []byte("nodecast.")) {
		return 0
	}
	sum.Reset()
	sum.Write(data[4:20])
	sum.Write(data[messageHead:subjectEnd])
	sum.Write(data[body : end-messageSum])
	if !bytes.Equal(sum.Sum(nil), data[end-messageSum:end]) {
		return 0
	}
	return end
}

// wholeMessages returns those of a block, and whether anything else was in it but a torn end.
func wholeMessages(block []byte, sum hash.Hash64) (whole []byte, damaged bool) {
	var skipped []byte // from the first damage on
	for rest := block; len(rest) > 0; {
		n := wholeMessage(rest, sum)
		if n == 0 && skipped == nil {
			skipped = rest
		}
		damaged = damaged || n > 0 && skipped != nil
		whole, rest = append(whole, rest[:n]...), rest[max(n, 1):]
	}
	// A last message that has its full length was not torn by a crash.
	full := len(skipped) > messageHead && int(binary.LittleEndian.Uint32(skipped)&^hasHeaders) == len(skipped)
	return whole, damaged || full
}

// salvage mends the streams in a state folder, and reports whether records were lost.
func salvage(state string, log zerolog.Logger) (lostRecords bool, err error) {
	for _, stream := range store.Streams() {
		dir := filepath.Join(DataDir(state), natsconf.StoreAccount, "streams", stream, "msgs")
		files, err := os.ReadDir(dir)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return false, err
		}
		var blocks []int
		for _, file := range files {
			if n, notBlock := strconv.Atoi(strings.TrimSuffix(file.Name(), ".blk")); notBlock == nil {
				blocks = append(blocks, n)
			}
		}
		if stream != store.RecordStream && len(blocks) > 0 {
			blocks = []int{slices.Max(blocks)}
		}
		for _, n := range blocks {
			path := filepath.Join(dir, strconv.Itoa(n)+".blk")
			name := fmt.Sprint(stream, "-", n)
			aside := filepath.Join(state, name+".damaged")
			lost, err := salvageBlock(path, aside, sha256.Sum256([]byte(name)))
			if err != nil {
				return false, fmt.Errorf("checking %s for damage: %w", path, err)
			}
			if lost > 0 {
				lostRecords = lostRecords || stream == store.RecordStream
				log.Error().Str("file", path).Int("bytes_lost", lost).Str("original", aside).
					Msg("a file is damaged; kept what is whole. Check the disk, and recent revocations and failure records, or restore a backup")
			}
		}
	}
	return lostRecords, nil
}

func salvageBlock(path, aside string, key [sha256.Size]byte) (lost int, err error) {
	block, err := os.ReadFile(path)
	if err != nil {
		return 0, err
	}
	sum, err := highwayhash.New64(key[:])
	if err != nil {
		return 0, err
	}
	whole, damaged := wholeMessages(block, sum)
	if !damaged {
		return 0, nil
	}
	// JetStream rebuilds its index of the blocks when there is none.
	if err := os.Remove(filepath.Join(filepath.Dir(path), "index.db")); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return 0, err
	}
	if err := durable.WriteFile(aside, block, 0o600); err != nil {
		return 0, err
	}
	return len(block) - len(whole), durable.WriteFile(path, whole, 0o600)
}
