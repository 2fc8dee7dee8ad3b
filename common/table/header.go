package table

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"
)

// maxColumns is far above the paper's 219 features.
const maxColumns = 4096

type header struct {
	columns   []string
	separator byte     // zero for Parquet
	renamed   []string // our names for the columns that were found under another
}

// ColumnName gives a heading its canonical form: lower case, with underscores for spaces.
func ColumnName(heading string) string {
	heading = strings.TrimSpace(heading)
	if strings.HasPrefix(heading, "'") && isFormula(heading) {
		heading = heading[1:]
	}
	return strings.Join(strings.Fields(strings.ToLower(heading)), "_")
}

// Unmatched has a sentence for each of the options' renamings that is not among those that some Reader made.
func (o Options) Unmatched(renamed []string) (notes []string) {
	for _, ours := range slices.Sorted(maps.Keys(o.Rename)) {
		if !slices.Contains(renamed, ours) {
			notes = append(notes, fmt.Sprintf("There is no column %q to read as %s, so that --column does nothing.", o.Rename[ours], ours))
		}
	}
	return notes
}

// sameColumn lets "MemTotal", "Mem Total" and "mem-total" all mean mem_total.
func sameColumn(a, b string) bool {
	drop := func(c rune) rune {
		if c == '_' || c == '-' || unicode.IsSpace(c) {
			return -1
		}
		return unicode.ToLower(c)
	}
	return strings.Map(drop, a) == strings.Map(drop, b)
}

func (h header) index(name string) int {
	if i := slices.Index(h.columns, name); i >= 0 {
		return i
	}
	return slices.IndexFunc(h.columns, func(c string) bool { return sameColumn(c, name) })
}

func newHeader(headings []string, separator byte, rename map[string]string) header {
	given := header{columns: make([]string, len(headings)), separator: separator}
	for i, heading := range headings {
		given.columns[i] = ColumnName(heading)
	}
	h := header{columns: slices.Clone(given.columns), separator: separator}
	for ours, theirs := range rename {
		i := given.index(ColumnName(theirs))
		if i < 0 {
			continue
		}
		// A column that already bore our name must make way.
		if j := given.index(ours); j >= 0 && j != i && h.columns[j] == given.columns[j] {
			h.columns[j] += "_original"
		}
		h.columns[i], h.renamed = ours, append(h.renamed, ours)
	}
	return h
}

func (h header) missing(required []string) []string {
	return slices.DeleteFunc(slices.Clone(required), func(name string) bool { return h.index(name) >= 0 })
}

func (h header) check(required []string) error {
	if len(h.columns) > maxColumns {
		return fmt.Errorf("%d columns are more than the limit of %d", len(h.columns), maxColumns)
	}
	if missing := h.missing(required); len(missing) > 0 {
		return fmt.Errorf("no column %q among %.200q; if it has another name, pass --column %s=NAME",
			missing[0], strings.Join(h.columns, ", "), missing[0])
	}
	seen := map[string]int{}
	for i, name := range h.columns {
		if first, twice := seen[name]; twice && name != "" {
			return fmt.Errorf("columns %d and %d are both called %q", first+1, i+1, name)
		}
		seen[name] = i
	}
	return nil
}
