package durable

import (
	"encoding/binary"
	"errors"
	"fmt"
)

// ErrTorn marks a last record that was not written to its end, as after a
// crash or on a full disk. The records before it are whole.
var ErrTorn = errors.New("the last record is incomplete")

// recordHead is the size of a record's length, the length's checksum and the
// payload's checksum. The length has its own so that damage to it cannot pass
// for a torn tail.
const recordHead = 12

// AppendRecord frames a payload for an append-only file. Such a file's first
// record should be a sealed Format, to give it a version.
func AppendRecord(dst, payload []byte) []byte {
	dst = binary.LittleEndian.AppendUint32(dst, uint32(len(payload)))
	dst = binary.LittleEndian.AppendUint32(dst, checksum(dst[len(dst)-4:]))
	dst = binary.LittleEndian.AppendUint32(dst, checksum(payload))
	return append(dst, payload...)
}

// NextRecord splits the first record off data. It fails with ErrTorn or ErrDamaged.
func NextRecord(data []byte) (payload, rest []byte, err error) {
	if len(data) < recordHead {
		return nil, data, ErrTorn
	}
	if checksum(data[:4]) != binary.LittleEndian.Uint32(data[4:]) {
		return nil, data, fmt.Errorf("%w: a record's length does not match its checksum", ErrDamaged)
	}
	end := recordHead + int(binary.LittleEndian.Uint32(data))
	if end > len(data) {
		return nil, data, ErrTorn
	}
	if checksum(data[recordHead:end]) != binary.LittleEndian.Uint32(data[8:]) {
		return nil, data, fmt.Errorf("%w: a record does not match its checksum", ErrDamaged)
	}
	return data[recordHead:end], data[end:], nil
}
