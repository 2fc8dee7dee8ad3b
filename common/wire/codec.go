package wire

import (
	"errors"
	"fmt"

	"github.com/fxamacker/cbor/v2"
)

// ErrTooLarge marks a message that is past its limit of size.
var ErrTooLarge = errors.New("too large")

// The options are constant and valid, so building the modes cannot fail. The
// limits bound the work done on a message before its fields can be checked.
var (
	encoder, _ = cbor.EncOptions{ShortestFloat: cbor.ShortestFloat16}.EncMode()
	decoder, _ = cbor.DecOptions{
		MaxNestedLevels: 8, MaxArrayElements: 4096, MaxMapPairs: 256,
		IndefLength: cbor.IndefLengthForbidden, TagsMd: cbor.TagsForbidden,
	}.DecMode()
)

func checkSize(data []byte, limit int) error {
	if len(data) > limit {
		return fmt.Errorf("%w: %d bytes, and the limit is %d", ErrTooLarge, len(data), limit)
	}
	return nil
}

// Encode writes a request or the body of a reply.
func Encode(message any) ([]byte, error) {
	data, err := encoder.Marshal(message)
	if err != nil {
		return nil, err
	}
	return data, checkSize(data, MaxMessage)
}

// Decode reads what Encode wrote into the value that message points to.
func Decode(data []byte, message any) error {
	if err := checkSize(data, MaxMessage); err != nil {
		return err
	}
	return decoder.Unmarshal(data, message)
}

// EncodeReport sets the report's version and writes it. It does not check the
// report's fields; see Trim.
func EncodeReport(r *Report) ([]byte, error) {
	r.Version = ReportVersion
	data, err := encoder.Marshal(r)
	if err != nil {
		return nil, err
	}
	return data, checkSize(data, MaxReport)
}

// DecodeReport overwrites r, and refuses a report that is past any limit. The
// result shares no memory with data or with r's earlier content.
func DecodeReport(data []byte, r *Report) error {
	*r = Report{}
	if err := checkSize(data, MaxReport); err != nil {
		return err
	}
	if err := decoder.Unmarshal(data, r); err != nil {
		return fmt.Errorf("malformed report: %w", err)
	}
	if err := r.checkIdentity(); err != nil {
		return err
	}
	return r.Trim()
}

// Refusal is an aggregator's reason for not doing as it was asked.
type Refusal string

func (r Refusal) Error() string { return string(r) }

// reply is the answer to any request.
type reply struct {
	Refusal Refusal         `cbor:"0,keyasint,omitempty"`
	Body    cbor.RawMessage `cbor:"1,keyasint,omitempty"`
}

// EncodeReply writes the answer to a request: the body, or else the error as a Refusal.
func EncodeReply(body any, failure error) ([]byte, error) {
	var r reply
	if failure == nil {
		r.Body, failure = Encode(body)
	}
	if failure != nil {
		text := failure.Error()
		new(limiter).text("", &text, MaxText)
		r = reply{Refusal: Refusal(text)}
	}
	return Encode(&r)
}

// DecodeReply reads an answer into body, unless that is nil, or returns its Refusal.
func DecodeReply(data []byte, body any) error {
	var r reply
	if err := Decode(data, &r); err != nil {
		return fmt.Errorf("malformed reply: %w", err)
	}
	if r.Refusal != "" {
		return r.Refusal
	}
	if body == nil {
		return nil
	}
	return Decode(r.Body, body)
}
