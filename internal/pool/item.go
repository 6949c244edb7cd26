package pool

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/berth-csi/berth/internal/linux/durable"
	"github.com/berth-csi/berth/internal/volume"
)

// Item is a volume or a snapshot in a pool, or the draft of one. One caller at a time may change it.
type Item struct {
	volume.Record
	Pool *Pool
	Kind Kind
	Key  volume.Key
	// Damage says why the record cannot be read. Only the backend is known then.
	Damage error
	// Promise is the space that a draft was admitted with. It ends with the draft, if not before.
	Promise *Promise

	// draft is the directory's name in drafts/, until the item is committed.
	draft string
}

// ID is the item's ID as a volume.
func (i *Item) ID() volume.ID { return volume.ID{Pool: i.Pool.ID, Key: i.Key} }

// Dir is the directory that holds the item's record and contents.
func (i *Item) Dir() string {
	if i.draft != "" {
		return i.Pool.join(draftsName, i.draft)
	}
	return i.Pool.join(string(i.Kind), string(i.Key))
}

// Image is the path of a loop item's contents.
func (i *Item) Image() string { return filepath.Join(i.Dir(), imageName) }

// Data is the path of a directory item's contents.
func (i *Item) Data() string { return filepath.Join(i.Dir(), dataName) }

func (i *Item) contents() string {
	if i.Backend == volume.Loop {
		return i.Image()
	}
	return i.Data()
}

func (i *Item) recordPath() string { return filepath.Join(i.Dir(), recordName) }

func (p *Pool) read(kind Kind, key volume.Key) *Item {
	item := &Item{Pool: p, Kind: kind, Key: key}
	if item.Record, item.Damage = item.ReadRecord(); item.Damage != nil {
		item.Backend = volume.Directory
		if _, err := os.Lstat(item.Image()); err == nil {
			item.Backend = volume.Loop
		}
	}
	return item
}

// ReadRecord reads the record as it now is on disk.
func (i *Item) ReadRecord() (volume.Record, error) {
	var record volume.Record
	data, err := readDocument(i.recordPath())
	if err == nil {
		record, err = volume.ParseRecord(data, i.Key)
	}
	if err != nil {
		return record, volume.Precondition("the record %s in %s is damaged (%v): write it again as docs/format.md describes; no data was changed",
			i.recordPath(), i.Pool, err)
	}
	return record, nil
}

// Update changes the record durably.
func (i *Item) Update(change func(*volume.Record)) error {
	if i.Damage != nil {
		return i.Damage
	}
	record := i.Record
	change(&record)
	return i.Pool.change(func() error {
		if err := durable.ReplaceFile(i.recordPath(), encode(record)); err != nil {
			return i.Pool.Explain(err)
		}
		i.Record = record
		i.Pool.put(*i)
		return nil
	})
}

// Confirm makes sure that the record is durable, before a retry is told that its change has been made.
// The process that made it may have died before syncing it.
func (i *Item) Confirm() error { return durable.Sync(i.Dir()) }

// NewDraft starts an item that no call can see, and that a crash discards. It takes over the promise.
func (p *Pool) NewDraft(kind Kind, record volume.Record, promise *Promise) (*Item, error) {
	draft := &Item{Record: record, Pool: p, Kind: kind, Key: volume.KeyOf(record.Name), draft: scratchName(), Promise: promise}
	if err := os.Mkdir(draft.Dir(), 0o700); err != nil {
		promise.Release()
		return nil, p.Explain(err)
	}
	return draft, nil
}

// Commit puts a draft in place, durably. It syncs the image or the top directory, and nothing beneath that.
func (i *Item) Commit() error { return i.Pool.change(i.commit) }

func (i *Item) commit() error {
	from := i.Dir()
	err := os.WriteFile(i.recordPath(), encode(i.Record), 0o600)
	if err == nil {
		err = durable.SyncAll(i.contents(), i.recordPath(), from)
	}
	if err == nil {
		err = durable.Rename(from, i.Pool.join(string(i.Kind), string(i.Key)))
	}
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("something that Berth did not make is in the way in %s: move it out of the pool: %w", i.Pool, err)
	}
	if err != nil {
		return i.Pool.Explain(err)
	}
	i.draft = ""
	if err := i.Pool.sync(i.Kind); err != nil {
		return err
	}
	i.Pool.put(*i)
	return nil
}

// Finish ends a draft's life as one. Unless it was committed, it is discarded.
func (i *Item) Finish() {
	if i.draft != "" {
		i.Pool.trash.discard(i.draft)
	}
	i.Promise.Release()
}

// Delete takes the item out of its pool durably. Its space comes back a moment later.
func (i *Item) Delete() error { return i.Pool.change(i.delete) }

func (i *Item) delete() error {
	name := scratchName()
	err := durable.Rename(i.Dir(), i.Pool.join(trashName, name))
	if errors.Is(err, fs.ErrNotExist) {
		// Either the item was removed by hand, or the trash was.
		if _, statErr := os.Lstat(i.Dir()); errors.Is(statErr, fs.ErrNotExist) && i.Pool.present() {
			err = nil
		} else {
			i.Pool.suspect.Store(true)
		}
	}
	if err == nil {
		// Emptying it before the rename is durable could bring the item back, after a power cut, with a part missing.
		err = i.Pool.sync(i.Kind)
	}
	if err != nil {
		return volume.Errorf(volume.ErrUnavailable, "%s cannot be changed: check its disk: %v", i.Pool, err)
	}
	// The trash leaves a limit alone while the ledger still holds its project.
	i.Pool.drop(i)
	i.Pool.trash.add(filepath.Join(trashName, name))
	return nil
}
