// Package transfer copies a volume's contents to another node, in passes that send only what differs.
//
// Both ends scan their copy in the same order. The receiver lists marks of the chunks that it has read
// from its own disk, and the sender describes the whole volume with the data of the others. After each pass
// the receiver syncs and reads back what changed, so that equal checksums mean an equal, durable copy.
package transfer

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"math/big"
	"net"
	"net/netip"
	"os"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/berth-csi/berth/internal/report"
	"github.com/berth-csi/berth/internal/volume"
)

const (
	// How long a port waits for its sender.
	portPatience = time.Minute
	// How long a connection may take to be made.
	dialPatience = 20 * time.Second
	// How long the other end may be silent, or take no data, before it is given up.
	silencePatience = time.Minute
	// Enough that strays do not keep the sender out, and few enough to cost no memory.
	handshakesAtOnce = 32

	peerName = "move.berth.local"
)

var keepAlive = net.KeepAliveConfig{Enable: true, Idle: 5 * time.Second, Interval: 5 * time.Second}

// tlsConfig trusts only one who has the same key. The certificate never expires, so clocks do not matter.
func tlsConfig(key []byte) (*tls.Config, error) {
	if len(key) != report.KeyBytes {
		return nil, volume.Invalid("the key has %d bytes: give %d random ones", len(key), report.KeyBytes)
	}
	private := ed25519.NewKeyFromSeed(key)
	template := &x509.Certificate{DNSNames: []string{peerName}, NotBefore: time.Unix(0, 0), NotAfter: time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC),
		IsCA: true, BasicConstraintsValid: true, SerialNumber: big.NewInt(1)}
	encoded, err := x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)
	if err != nil {
		return nil, err
	}
	certificate, err := x509.ParseCertificate(encoded)
	if err != nil {
		return nil, err
	}
	trusted := x509.NewCertPool()
	trusted.AddCert(certificate)
	return &tls.Config{
		Certificates: []tls.Certificate{{Certificate: [][]byte{encoded}, PrivateKey: private}},
		RootCAs:      trusted, ClientCAs: trusted, ClientAuth: tls.RequireAndVerifyClientCert, ServerName: peerName,
		MinVersion: tls.VersionTLS13, SessionTicketsDisabled: true, DynamicRecordSizingDisabled: true,
	}, nil
}

func boundSilence(_, _ string, conn syscall.RawConn) (err error) {
	set := func(fd uintptr) {
		err = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int(silencePatience.Milliseconds()))
	}
	if err := conn.Control(set); err != nil {
		return err
	}
	return os.NewSyscallError("setsockopt", err)
}

// Port is open for one connection from whoever has its key.
type Port struct {
	net.Listener
	config *tls.Config
}

// Listen opens a free port on an IP address.
func Listen(ctx context.Context, address string, key []byte) (*Port, error) {
	ip, err := netip.ParseAddr(address)
	if err != nil {
		return nil, volume.Invalid("%.60q is not an IP address: give that of the driver's pod", address)
	}
	config, err := tlsConfig(key)
	if err != nil {
		return nil, err
	}
	options := net.ListenConfig{KeepAliveConfig: keepAlive, Control: boundSilence}
	options.SetMultipathTCP(false)
	listener, err := options.Listen(ctx, "tcp", netip.AddrPortFrom(ip, 0).String())
	return &Port{listener, config}, err
}

// await returns the first connection that proves the key, and closes the port.
func (p *Port) await(ctx context.Context) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, portPatience)
	defer cancel()
	context.AfterFunc(ctx, func() { _ = p.Close() })
	proved := make(chan net.Conn, 1)
	var handshakes errgroup.Group
	handshakes.SetLimit(handshakesAtOnce)
	for {
		raw, err := p.Accept()
		if err != nil {
			break
		}
		handshakes.Go(func() error {
			attempt, stop := context.WithTimeout(ctx, dialPatience)
			defer stop()
			if conn := tls.Server(raw, p.config); conn.HandshakeContext(attempt) == nil {
				select {
				case proved <- conn:
					cancel()
					return nil
				default:
				}
			}
			return raw.Close()
		})
	}
	cancel()
	_ = handshakes.Wait() // A stray's failure is its own.
	select {
	case conn := <-proved:
		return conn, nil
	default:
		return nil, fmt.Errorf("no sender came to %s", p.Addr())
	}
}

func dial(ctx context.Context, address string, key []byte) (net.Conn, error) {
	if _, err := netip.ParseAddrPort(address); err != nil {
		return nil, volume.Invalid("%.60q is not an IP address and a port: give what the receiver answered", address)
	}
	config, err := tlsConfig(key)
	if err != nil {
		return nil, err
	}
	dialer := tls.Dialer{Config: config, NetDialer: &net.Dialer{Timeout: dialPatience, KeepAliveConfig: keepAlive, Control: boundSilence}}
	conn, err := dialer.DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("the destination cannot be reached: let Berth's pods open TCP connections to each other: %w", err)
	}
	return conn, nil
}
