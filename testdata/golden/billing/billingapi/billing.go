// Package billingapi has keyed contracts.
package billingapi

import "github.com/matsgen/matsgen/testdata/golden/billing/ids"

// A Plan is what a customer pays for.
//
//mats:request Billing.subscribe key=Customer unique
//mats:request Billing.changePlan key=Customer
//mats:request Billing.reprice key=Name as=SetPrice
type Plan struct {
	Customer ids.Customer `json:"customer"`
	Name     string       `json:"plan name"`
}

type account struct {
	Account uint32 `json:"account,string"`
}

//mats:request Provider.charge key=Account
type Charge struct {
	account
	Cents int64 `json:"cents"`
}

//mats:reply Provider.charge
//mats:request Provider.refund key=ID
type Receipt struct {
	ID ids.Of[Charge] `json:"id"`
}
