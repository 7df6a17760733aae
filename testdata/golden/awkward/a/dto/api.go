package dto

//mats:request A.get
//mats:reply A.get
type Message struct{}
