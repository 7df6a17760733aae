package dto

//mats:request B.get
//mats:reply B.get
type Message struct{}
