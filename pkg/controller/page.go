package controller

import (
	"iter"

	"github.com/berth-csi/berth/internal/volume"
)

// Keeps an answer well under the 4 MiB that gRPC clients accept.
const maxPageEntries = 4000

type pageRequest interface {
	GetMaxEntries() int32
	GetStartingToken() string
}

// paginate cuts a page from entries that are in the order of their IDs. A token is the last ID of the
// page before, so entries that come and go meanwhile move no other between pages.
func paginate[T, ID any](entries iter.Seq[T], idOf func(T) string, req pageRequest, parse func(string) (ID, error)) (page []T, next string, err error) {
	limit, after := int(req.GetMaxEntries()), req.GetStartingToken()
	if limit < 0 {
		return nil, "", volume.Invalid("max_entries is %d: give a positive number, or 0 for no limit", limit)
	}
	if limit == 0 || limit > maxPageEntries {
		limit = maxPageEntries
	}
	if _, err := parse(after); after != "" && err != nil {
		return nil, "", volume.Errorf(volume.ErrPageToken, "starting_token %.140q is not one of this listing's: start again without it", after)
	}
	for entry := range entries {
		switch {
		case idOf(entry) <= after:
		case len(page) == limit:
			return page, idOf(page[limit-1]), nil
		default:
			page = append(page, entry)
		}
	}
	return page, "", nil
}
