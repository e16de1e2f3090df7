package logs

import (
	"strings"
	"sync"
	"time"

	"github.com/goodsign/monday"
)

// monthOf reads a month's name as journalctl prints it, which is in the user's language.
func monthOf(name string) (time.Month, bool) {
	if parsed, err := time.Parse("Jan", name); err == nil {
		return parsed.Month(), true
	}
	month, known := localMonths()[strings.ToLower(strings.TrimSuffix(name, "."))]
	return month, known
}

// localMonths maps the names of months in many languages to the month. It holds each name whole, and also its first
// three letters, because C libraries shorten the names in different ways. A whole name wins over a shortened one.
var localMonths = sync.OnceValue(func() map[string]time.Month {
	const wholeName, shortName = 20, 3 // how many letters are kept
	months := map[string]time.Month{}
	for _, letters := range []int{wholeName, shortName} {
		for _, locale := range monday.ListLocales() {
			for month := time.January; month <= time.December; month++ {
				for _, name := range monthNames(month, locale) {
					key := strings.Trim(string(name[:min(len(name), letters)]), ". ")
					if _, taken := months[key]; !taken {
						months[key] = month
					}
				}
			}
		}
	}
	return months
})

// monthNames lists a month's short name, its long name, and the form that some languages use after a day's number.
func monthNames(month time.Month, locale monday.Locale) [][]rune {
	date := time.Date(2000, month, 1, 0, 0, 0, 0, time.UTC)
	var names [][]rune
	for _, layout := range []string{"Jan", "January", "2 January"} {
		name := strings.TrimPrefix(monday.Format(date, layout, locale), "1 ") // The date is the 1st.
		names = append(names, []rune(strings.ToLower(name)))
	}
	return names
}
