package main

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strconv"

	"github.com/stretchr/testify/require"

	"github.com/berth-csi/berth/internal/volume"
	"github.com/berth-csi/berth/test/bench/figure"
	"github.com/berth-csi/berth/test/harness/cluster"
	"github.com/berth-csi/berth/test/harness/sandbox"
)

var transactionRate = regexp.MustCompile(`tps = ([0-9.]+)`)

// database is a PostgreSQL with its default settings, which commit synchronously.
type database struct {
	name, programs, socketDir string
}

func pgbenchSuite(b bench) {
	programs := filepath.Join(cluster.Tool(b, "postgresql"), "bin")
	b.Table("pgbench, transactions a second", "Bare pool", "Loop volume", "Loop / bare")
	b.eachPool([]poolKind{ext4Pool, xfsPool, hostPool}, func(b bench, pool poolKind) {
		p := b.places(pool, 2*volume.GiB)
		databases := []database{b.startDatabase(programs, p.bare), b.startDatabase(programs, p.loop)}
		var rates figure.Series
		figure.Interleave(b.repeats, databases, func(d database) { rates.Add(d.name, d.pgbench(b)) })
		bare, loop := rates.Of(p.bare.name), rates.Of(p.loop.name)
		b.Row(pool.String(), bare, loop, loop.Over(bare))
		b.Judge(fmt.Sprintf("pgbench, loop / bare, %s", pool), loop.Over(bare), figure.AtLeast(0.85))
	})
}

func (b bench) startDatabase(programs string, p place) database {
	d, data := database{p.name, programs, sandbox.Dir(b)}, filepath.Join(p.create(b, schedulerPause), "postgres")
	d.run(b, "initdb", "--auth=trust", "--no-locale", "--username=postgres", data)
	d.run(b, "pg_ctl", "start", "--pgdata", data, "--log", filepath.Join(d.socketDir, "log"), "--options", "-c listen_addresses= -k "+d.socketDir)
	b.Cleanup(func() { d.run(b, "pg_ctl", "stop", "--pgdata", data, "--mode=immediate") })
	d.run(b, "pgbench", "--initialize", "--scale=20")
	d.checkpoint(b)
	return d
}

func (d database) pgbench(b bench) float64 {
	output := d.run(b, "pgbench", "--no-vacuum", fmt.Sprint("--client=", clients), "--jobs=2", fmt.Sprint("--time=", max(1, int(3*b.duration.Seconds()))))
	d.checkpoint(b)
	match := transactionRate.FindStringSubmatch(output)
	require.NotNil(b, match, "pgbench printed no rate:\n%s", output)
	rate, err := strconv.ParseFloat(match[1], 64)
	require.NoError(b, err)
	return rate
}

// checkpoint leaves nothing to be written in another database's time.
func (d database) checkpoint(b bench) { d.run(b, "psql", "--command=CHECKPOINT") }

// run gives root another number in a user namespace, because PostgreSQL refuses to run as user 0.
func (d database) run(b bench, program string, args ...string) string {
	return sandbox.Command(b, "env", append([]string{"PGHOST=" + d.socketDir, "PGUSER=postgres",
		"unshare", "--map-user=65534", "--map-group=65534", filepath.Join(d.programs, program)}, args...)...)
}
