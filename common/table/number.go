package table

import (
	"errors"
	"math"
	"regexp"
	"strconv"
	"strings"
	"sync"
)

var (
	errNumber     = errors.New("is not a number")
	errNumberMark = errors.New("could have a decimal mark or a thousands separator; pass --decimal point or --decimal comma")
)

// pattern is a regular expression compiled on first use, so that the agent's
// service, which reads no tables, does not pay for it.
func pattern(expr string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expr) })
}

var (
	numberShape = pattern(`^[-+]?(\d*[.,]?\d*|[1-9]\d{0,2}(,\d{2,3})*,\d{3}(\.\d*)?|[1-9]\d{0,2}(\.\d{3})+(,\d*)?|[1-9]\d{0,2}( \d{3})+([.,]\d*)?)([eE][-+]?\d+)?$`)
	eitherMark  = pattern(`^[-+]?[1-9]\d{0,2}[.,]\d{3}$`)
	plainDigits = sync.OnceValue(func() *strings.Replacer {
		return strings.NewReplacer("\u00a0", " ", "\u202f", " ", "\u2009", " ", "'", " ", "’", " ", "−", "-")
	})
)

var powersOfTen = [...]float64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15}

// plainNumber reads an empty cell, or digits with a sign and (if point) a
// decimal point. Up to 15 digits and their power of ten are both exact, so one
// division rounds correctly.
func plainNumber(b []byte, point bool) (float64, bool) {
	if len(b) == 0 {
		return math.NaN(), true
	}
	digits, sign := b, 1.0
	if b[0] == '-' {
		digits, sign = b[1:], -1
	}
	var whole uint64
	count, decimals := len(digits), 0
	for i, c := range digits {
		switch {
		case c-'0' <= 9:
			whole = whole*10 + uint64(c-'0')
		case c == '.' && point:
			point, count, decimals = false, count-1, len(digits)-i-1
		default:
			return 0, false
		}
	}
	if count == 0 || count >= len(powersOfTen) {
		x, err := strconv.ParseFloat(string(b), 64)
		return x, err == nil
	}
	return sign * float64(whole) / powersOfTen[decimals], true
}

func isMissing(s string) bool {
	if len(s) > len("#n/a") {
		return false
	}
	switch strings.ToLower(s) {
	case "", "-", "–", "—", "na", "n/a", "#n/a", "nan", "nat", "null", "none", `\n`:
		return true
	case "inf", "+inf", "-inf": // a rate over no time; the writer leaves these out too
		return true
	}
	return false
}

// decimalMark is the mark that a number containing one implies: of two kinds
// the later, and the other kind if its only kind repeats.
func decimalMark(s string) byte {
	last := s[strings.LastIndexAny(s, ".,")]
	if strings.Count(s, string(last)) > 1 {
		return '.' + ',' - last
	}
	return last
}

// parseNumber reads any usual spelling. Where the text could be read either
// way, decimal decides; if that is zero, the error is errNumberMark.
func parseNumber(s string, decimal byte) (float64, error) {
	if isMissing(s) {
		return math.NaN(), nil
	}
	if x, err := strconv.ParseFloat(s, 64); err == nil && strings.ContainsAny(s, "eE") && !strings.ContainsAny(s, "xX_") {
		return x, nil
	}
	s = strings.TrimSpace(strings.TrimSuffix(plainDigits().Replace(s), "%"))
	if !numberShape().MatchString(s) {
		return 0, errNumber
	}
	if eitherMark().MatchString(s) {
		if decimal == 0 {
			return 0, errNumberMark
		}
	} else if strings.ContainsAny(s, ".,") {
		decimal = decimalMark(s)
	}
	x, err := strconv.ParseFloat(strings.Map(func(c rune) rune {
		switch c {
		case rune(decimal):
			return '.'
		case '.', ',', ' ':
			return -1
		}
		return c
	}, s), 64)
	if err != nil {
		return 0, errNumber
	}
	return x, nil
}
