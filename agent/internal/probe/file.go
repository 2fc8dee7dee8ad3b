package probe

import (
	"bytes"
	"errors"
	"io/fs"
	"math"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"
)

// maxFile bounds a kernel file. The largest real ones, mountinfo and net/dev
// on hosts with thousands of containers, are a few MiB.
const maxFile = 16 << 20

// reader reads the kernel's small files into one buffer. It makes under half
// the syscalls of os.ReadFile, and no garbage.
type reader struct{ buf []byte }

// read returns a file's content, valid until the next call.
func (r *reader) read(path string) ([]byte, error) {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	defer unix.Close(fd) //nolint:errcheck // nothing was written
	r.buf = r.buf[:0]
	for len(r.buf) < maxFile {
		r.buf = slices.Grow(r.buf, 4096)
		n, err := unix.Read(fd, r.buf[len(r.buf):cap(r.buf)])
		switch {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return nil, &fs.PathError{Op: "read", Path: path, Err: err}
		case n == 0:
			return r.buf, nil
		default:
			r.buf = r.buf[:len(r.buf)+n]
		}
	}
	return nil, &fs.PathError{Op: "read", Path: path, Err: unix.EFBIG}
}

// text is a file's trimmed content, or empty if it cannot be read.
func (r *reader) text(path string) string {
	data, err := r.read(path)
	if err != nil {
		return ""
	}
	return string(bytes.TrimSpace(data))
}

// number reads a file that holds one number.
func (r *reader) number(path string) (float64, error) {
	data, err := r.read(path)
	if err != nil {
		return 0, err
	}
	x, ok := number(bytes.TrimSpace(data))
	if !ok {
		return 0, malformed(path)
	}
	return x, nil
}

func malformed(path string) error { return &fs.PathError{Op: "read", Path: path, Err: errMalformed} }

// number reads a finite number, in decimal or with 0x. The cgroups' "max" is infinity.
func number(text []byte) (float64, bool) {
	if string(text) == "max" {
		return math.Inf(1), true
	}
	if hex, ok := bytes.CutPrefix(text, []byte("0x")); ok {
		n, err := strconv.ParseUint(string(hex), 16, 64)
		return float64(n), err == nil
	}
	x, err := strconv.ParseFloat(string(text), 64)
	return x, err == nil && !math.IsNaN(x) && !math.IsInf(x, 0)
}

// field is the nth word of text, from 0; it is empty if there are too few.
func field(text []byte, n int) []byte {
	for word := range bytes.FieldsSeq(text) {
		if n == 0 {
			return word
		}
		n--
	}
	return nil
}

// columns reads the numbers at the given positions of a line, in rising order, into out.
func columns(line []byte, out []float64, at ...int) bool {
	i, found := 0, 0
	for word := range bytes.FieldsSeq(line) {
		if i == at[found] {
			x, ok := number(word)
			if !ok {
				return false
			}
			out[found] = x
			if found++; found == len(at) {
				return true
			}
		}
		i++
	}
	return false
}

// after is the rest of the first line that starts with key.
func after(data []byte, key string) []byte {
	for line := range bytes.Lines(data) {
		if len(line) >= len(key) && string(line[:len(key)]) == key {
			return line[len(key):]
		}
	}
	return nil
}

// keyed is the number that follows key at the start of a line.
func keyed(data []byte, key string) (float64, bool) {
	word := field(after(data, key), 0)
	if word == nil {
		return 0, false
	}
	return number(word)
}
