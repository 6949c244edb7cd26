package main

import (
	"fmt"

	"github.com/berth-csi/berth/internal/volume"
	"github.com/berth-csi/berth/test/harness/driver"
	"github.com/berth-csi/berth/test/harness/vm"
)

// quotaSuite runs in a guest, whose kernel is sure to have project quotas.
func quotaSuite(b bench) {
	if !vm.InGuest() {
		b.Say("This suite runs in an emulated guest, which reports for itself. Only its ratios mean anything.")
		vm.RunSelf(b, "-suites=quota", fmt.Sprint("-repeats=", b.repeats), fmt.Sprint("-duration=", b.duration), fmt.Sprint("-volumes=", b.volumes))
		return
	}
	b.within(func(b bench) {
		d := b.startAlone(b.disk(quotaPool, 16*volume.GiB), asBerth)
		quota, unenforced := berthCycler("Berth", d, driver.Quota), berthCycler("Berth", d, driver.Unenforced)
		rates, _ := b.cycleRates([]cycler{quota, unenforced})
		b.Table(fmt.Sprintf("Lifecycles a second, %s", quotaPool), "Unenforced directory", "Quota directory / unenforced")
		b.Row("empty node", rates.Of(unenforced.name), rates.Of(quota.name).Over(rates.Of(unenforced.name)))
	})
	b.flatness(quotaPool, driver.Quota)
}
