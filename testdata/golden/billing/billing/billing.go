// Package billing implements and calls keyed endpoints of another package.
package billing

//mats:state Billing.subscribe
//mats:stage Charge calls Provider.charge undo=Provider.refund
//mats:stage Arrears gathers Provider.charge
//mats:goto Change Billing.changePlan
//mats:goto Remind Billing.remind
type subscription struct {
	Months int `json:"months"`
}

// These have the names of a parameter and of a variable of the generated code.
type (
	//mats:request Billing.remind unique key=To
	//mats:state Billing.remind
	request struct{ To key }

	key                = keyOfBillingRemind
	keyOfBillingRemind string
)
