package remote

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-csi/berth/internal/report"
)

var errCut = errors.New("the connection to the driver was cut")

// Order has a driver take one step of a move, other than report.Send.
func (c *Cluster) Order(ctx context.Context, driver *corev1.Pod, step report.Step, order report.Order) (outcome report.Outcome, err error) {
	var stdout bytes.Buffer
	if err = c.Run(ctx, driver, encode(order), &stdout, "move", string(step)); err == nil && json.Unmarshal(stdout.Bytes(), &outcome) != nil {
		err = errCut
	}
	return outcome, onNode(driver, err)
}

// Send has a driver send volumes, and returns nil only if all are verified. The driver stops if this process does.
func (c *Cluster) Send(ctx context.Context, driver *corev1.Pod, order report.Order, watch func(report.Progress)) error {
	lifeline, keeper := io.Pipe()
	defer keeper.Close()
	lines, stdout := io.Pipe()
	defer lines.Close()
	go func() {
		err := c.Run(ctx, driver, io.MultiReader(encode(order), lifeline), stdout, "move", string(report.Send))
		stdout.CloseWithError(cmp.Or(err, errCut))
	}()
	var last report.Progress
	for decoder := json.NewDecoder(lines); ; watch(last) {
		if err := decoder.Decode(&last); last.Activity == report.Verified {
			watch(last)
			return nil
		} else if err != nil {
			return onNode(driver, err)
		}
	}
}

func encode(order report.Order) io.Reader {
	data, _ := json.Marshal(order) // This type always encodes.
	return bytes.NewReader(data)
}

func onNode(driver *corev1.Pod, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("on %s: %w", driver.Spec.NodeName, err)
}
