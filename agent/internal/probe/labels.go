package probe

import (
	"bytes"
	"cmp"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/nodecast/nodecast/common/wire"
)

// placeholders are what boards say when their maker filled nothing in.
var placeholders = []string{"to be filled by o.e.m.", "default string", "system manufacturer", "system product name", "not specified"}

// Labels describes the host, sorted by name. Configured labels override those
// that are found, and an empty one removes it.
func Labels(r Roots, configured map[string]string) []wire.Label {
	var files reader
	dmi := func(name string) string {
		text := files.text(r.Sys + "/class/dmi/id/" + name)
		if slices.Contains(placeholders, strings.ToLower(text)) {
			return ""
		}
		return text
	}
	all := map[string]string{
		"kernel":   files.text(r.Proc + "/sys/kernel/osrelease"),
		"os_build": osBuild(&files, r),
		"vendor":   dmi("sys_vendor"),
		"model":    cmp.Or(dmi("product_name"), strings.TrimRight(files.text(r.Sys+"/firmware/devicetree/base/model"), "\x00")),
		"firmware": dmi("bios_version"),
		"cpu":      cpuModel(r),
	}
	maps.Copy(all, configured)
	var labels []wire.Label
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if value := strings.Join(strings.Fields(all[name]), " "); value != "" {
			labels = append(labels, wire.Label{Name: name, Value: value})
		}
	}
	return labels
}

func osBuild(files *reader, r Roots) string {
	data, err := files.read(r.Etc + "/os-release")
	if err != nil {
		return ""
	}
	get := func(key string) string { return strings.Trim(string(after(data, key+"=")), "\"' \r\n") }
	return get("ID") + " " + get("VERSION_ID") + " " + cmp.Or(get("IMAGE_VERSION"), get("BUILD_ID"))
}

// cpuModel reads only the first processor's entry: the kernel asks each one for its speed.
func cpuModel(r Roots) string {
	const firstEntry = 512
	f, err := os.Open(r.Proc + "/cpuinfo")
	if err != nil {
		return ""
	}
	defer f.Close() //nolint:errcheck // only read
	data, err := io.ReadAll(io.LimitReader(f, firstEntry))
	if err != nil {
		return ""
	}
	get := func(key string) string { return string(bytes.Trim(after(data, key), " \t:\n")) }
	return cmp.Or(get("model name"), get("CPU implementer")+" "+get("CPU part")) // arm64 has only numbers
}
