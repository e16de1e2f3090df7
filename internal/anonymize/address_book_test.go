package anonymize

import (
	"net/netip"
	"testing"
)

func TestAHiddenAddressMovesOutOfARangeThatIsFull(t *testing.T) {
	hidden := parsePrefixes("10.1.0.5/32", "10.1.2.0/32", "10.1.2.1/32")
	book := newAddressBook()
	book.add(netip.MustParsePrefix("10.1.0.0/16"), false)
	book.add(netip.MustParsePrefix("10.1.2.0/31"), false)
	for _, address := range hidden {
		book.add(address, true)
	}
	book.chooseStandIns()
	for _, address := range hidden {
		if book.standIn(address) == address {
			t.Errorf("%s is its own stand-in", address)
		}
	}
}
