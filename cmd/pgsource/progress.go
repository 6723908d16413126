package main

import (
	"context"
	"fmt"
	"os"
	"sync"
	"time"

	"golang.org/x/term"

	"github.com/pgsource/pgsource/internal/compare"
	"github.com/pgsource/pgsource/internal/run/wait"
)

// showProgress keeps a bar on a terminal until it is stopped. Anywhere else it logs
// a line now and then.
func (a *app) showProgress(progress *compare.Progress) (stop func()) {
	const eraseLine = "\x1b[K"
	every, show, erase := 10*time.Second, func(step compare.Step) {
		a.log.Info("verify progress", "table", step.Table, "step", step.Doing, "percent", step.Percent())
	}, ""
	if out, ok := a.stderr.(*os.File); ok && term.IsTerminal(int(out.Fd())) && os.Getenv("TERM") != "dumb" {
		every, erase = 200*time.Millisecond, eraseLine
		show = func(step compare.Step) {
			line := []rune(step.String())
			if width, _, err := term.GetSize(int(out.Fd())); err == nil && width > 0 {
				line = line[:min(len(line), width-1)]
			}
			fmt.Fprint(out, eraseLine, string(line), "\r")
		}
	}
	ctx, cancel := context.WithCancel(context.Background())
	var drawing sync.WaitGroup
	drawing.Go(func() {
		for wait.Sleep(ctx, every) {
			if step := progress.Step(); step.Table != "" {
				show(step)
			}
		}
		fmt.Fprint(a.stderr, erase)
	})
	return func() {
		cancel()
		drawing.Wait()
	}
}
