//go:build linux

package main

import (
	"bytes"
	"net"
	"net/url"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

func TestConnecting(t *testing.T) {
	promise := promisesOn(t, testdb.Empty)
	const secret = "hunter2"

	promise("a silent server is an error, at the start or later", func(t *testing.T, h host) {
		listener, err := net.Listen("tcp", "127.0.0.1:0") // the kernel accepts, and nobody speaks
		require.NoError(t, err)
		t.Cleanup(func() { _ = listener.Close() })
		atStart := h.on(h.db.At(listener.Addr().String())).start("run", "x", "--", "echo", "ran")

		proxy, silent := h.db.Proxy(), false
		proxy.SetRule(func(request []byte) testdb.Fault {
			if silent = silent || bytes.Contains(request, []byte("dblock_migrations")); silent {
				return testdb.Silence
			}
			return 0
		})
		later := h.on(proxy.Database).start("migrate", "up")

		for _, r := range []result{atStart.wait(), later.wait()} {
			require.Equal(t, result{exitFailure, "", r.stderr}, r)
			require.Contains(t, r.stderr, "timed out: no answer in 5s")
		}
	})

	promise("the DSN's timeout is heeded for the handshake, shorter or longer than the default", func(_ *testing.T, h host) {
		slow := h.db.At(startSlowRelay(h, 6*time.Second))
		h.on(slow.With("timeout=300ms")).fails("timed out: no answer in 300ms", "migrate", "status")
		h.on(slow.With("timeout=1m")).ok("migrate", "status")
	})

	promise("a wait outlasts a server that is down, but not a wrong password", func(t *testing.T, h host) {
		proxy := testdb.Migrated(t).Proxy()
		proxy.SetDown(true)
		waiting := h.on(proxy.Database).start("run", "x", "-v", "--wait", "--", "echo", "ran")
		waiting.await("waiting")
		proxy.SetDown(false)
		require.Equal(t, "ran\n", waiting.wait().stdout)

		// The account must exist: to one that does not, MySQL offers a plugin at random, which it may not have loaded.
		wrong := proxy.Config.Clone()
		wrong.Passwd = secret
		h.with("DBLOCK_DSN="+wrong.FormatDSN()).fails("Access denied", "run", "x", "--wait", "--", "true")
	})

	promise("a dead server is an error, not a refusal", func(_ *testing.T, h host) {
		proxy := h.db.Proxy()
		proxy.SetDown(true)
		h.on(proxy.Database).fails("cannot connect to the database at "+proxy.Config.Addr, "run", "x", "--", "true")
	})

	promise("an awkward password works in each form, and a flag beats the variable", func(t *testing.T, h host) {
		const password = `P4://@ss/w?r#d%20&(ü)^ "`
		account := h.db.As("SELECT")
		h.db.Run("ALTER USER " + account.Config.User + " IDENTIFIED BY '" + password + "'")
		config := account.Proxy().Config
		config.Passwd = password
		link := url.URL{Scheme: "mysql", User: url.UserPassword(config.User, password), Host: config.Addr, Path: config.DBName}

		h.with("DBLOCK_DSN="+link.String()+"\n").ok("migrate", "status")
		h = h.with("DBLOCK_DSN=wrong")
		h.ok("migrate", "status", "--dsn", config.FormatDSN())
		h.ok("--dsn-file", h.putFile("dsn", "\uFEFF"+link.String()+"\r\n"), "migrate", "status")
	})

	promise("a parameter that the server does not know is named", func(_ *testing.T, h host) {
		h.on(h.db.With("serverTimezone=UTC")).fails("'serverTimezone': remove that parameter", "migrate", "status")
	})

	promise("no error prints the password", func(t *testing.T, h host) {
		config := h.db.Proxy().Config
		account, address := "nobody:"+secret+"@", config.Addr
		link := "mysql://" + account + address + "/shop"
		for _, args := range [][]string{
			{"migrate", "status", "--dsn", link},
			{"migrate", "status", "--dsn", account + address + "/shop"},
			{"migrate", "status", "--dsn", h.db.With("password=" + secret).DSN()},
			{"migrate", "status", "--dsn-file", "nobody:a://" + secret + "@tcp(" + address + ")/shop"},
			{"migrate", "status", "--tls-ca=mysql://" + address + "/shop?password=" + secret},
			{"migrate", "status", "-dsn=" + link},
			{"migrate", "status", "-p" + secret},
			{"migrate", "status", "--password=" + secret},
			{"migrate", "status", link},
			{"help", link},
		} {
			r := h.run(args...)
			require.Equal(t, result{exitFailure, "", r.stderr}, r, args)
			require.NotContains(t, r.stderr, secret, args)
		}
	})
}
