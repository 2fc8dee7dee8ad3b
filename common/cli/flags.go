package cli

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/nodecast/nodecast/common/table"
)

// value adapts a parsing function to a flag, with the word that help shows for it.
type value struct {
	kind, text string
	set        func(string) error
}

func (v *value) String() string { return v.text }
func (v *value) Type() string   { return v.kind }

func (v *value) Set(s string) error {
	v.text = s
	return v.set(s)
}

// Choice adds a flag that sets *to to one of the named values.
func Choice[T comparable](cmd *cobra.Command, to *T, name, usage string, choices map[string]T) {
	names := slices.Sorted(maps.Keys(choices))
	v := &value{kind: strings.Join(names, "|"), set: func(s string) error {
		choice, ok := choices[strings.ToLower(s)]
		if !ok {
			return fmt.Errorf("choose one of %s", strings.Join(names, ", "))
		}
		*to = choice
		return nil
	}}
	for text, choice := range choices {
		if choice == *to {
			v.text = text
		}
	}
	cmd.Flags().Var(v, name, usage)
	// This fails only for a flag that does not exist, or is registered twice.
	_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(names, cobra.ShellCompDirectiveNoFileComp))
}

// FormatFlag adds --format.
func FormatFlag(cmd *cobra.Command) *table.Format {
	format := table.Aligned
	Choice(cmd, &format, "format", "how to print the result",
		map[string]table.Format{"table": table.Aligned, "csv": table.CSV, "json": table.JSON})
	return &format
}

// TimeFlag adds a flag that takes a time, in UTC unless it has an offset. The time is zero if not given.
func TimeFlag(cmd *cobra.Command, name, usage string) *time.Time {
	t := new(time.Time)
	cmd.Flags().Var(&value{kind: "time", set: func(s string) (err error) {
		if *t, err = table.ParseTime(s, table.Options{}); err != nil { // its advice names flags that apply only to files
			return errors.New("write it as 2024-01-31, as '2024-01-31 15:04' in UTC, or as 2024-01-31T15:04:05+01:00")
		}
		return nil
	}}, name, usage)
	return t
}

// ReadFlags adds the flags of a command that reads tables.
func ReadFlags(cmd *cobra.Command) *table.Options {
	opt := &table.Options{Rename: map[string]string{}}
	cmd.Flags().Var(&value{kind: "ours=theirs", set: func(s string) error {
		ours, theirs, ok := strings.Cut(s, "=")
		if !ok {
			return errors.New("write it as node=Hostname")
		}
		opt.Rename[table.ColumnName(ours)] = theirs
		return nil
	}}, "column", "read a column under another name, such as node=Hostname (repeatable)")
	cmd.Flags().Var(&value{kind: "zone", text: "UTC", set: func(s string) (err error) {
		opt.Zone, err = time.LoadLocation(s)
		return err
	}}, "timezone", "zone of the files' times that have no offset, such as Europe/Berlin")
	Choice(cmd, &opt.Dates, "dates", "order of dates such as 01/02/2024, where the file does not show it",
		map[string]table.DateOrder{"dmy": table.DayFirst, "mdy": table.MonthFirst})
	Choice(cmd, &opt.Decimal, "decimal", "decimal mark of numbers such as 1,234, where the file does not show it",
		map[string]byte{"point": '.', "comma": ','})
	return opt
}
